import json


class Log:
    """The entries of a service's log. Journeys look at it again and again, so each line is parsed only once."""

    def __init__(self, path):
        self._path, self._parsed, self._entries = path, 0, []

    def entries(self):
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._parsed)
                *lines, unfinished = file.read().split(b"\n")
                self._parsed = file.tell() - len(unfinished)
            self._entries += [json.loads(line) for line in lines if line.startswith(b"{")]
        return self._entries
