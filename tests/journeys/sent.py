"""What people and other bots send, and how to find it in the model's input."""

import json

LINK = "https://ci.invalid/run/7"
TITLE = {"title": {"tag": "plain_text", "content": "Build failed"}}
BUTTON = {"tag": "button", "text": {"tag": "plain_text", "content": "Open"}}
CARDS = {
    "1.0": {
        "header": TITLE,
        "elements": [
            {"tag": "div", "text": {"tag": "lark_md", "content": "/stop: **test_pay** timed out"}},
            {"tag": "action", "actions": [BUTTON | {"url": LINK}]},
        ],
    },
    "2.0": {
        "schema": "2.0",
        "header": TITLE,
        "body": {
            "elements": [
                {"tag": "markdown", "content": "/stop: **test_pay** timed out"},
                BUTTON | {"behaviors": [{"type": "open_url", "default_url": LINK}]},
            ]
        },
    },
}
WORDS = f"Build failed\n/stop: **test_pay** timed out\n[Open]({LINK})"
BY_A_BOT = {"sender": "ou_ci", "sender_type": "bot", "notify": False}


def text(words, **more):
    return {"tag": "text", "text": words, **more}


def listed_file(lark, name, data=b"1,2"):
    return {"file_key": lark.upload("file", data), "file_name": name, "is_folder": False}


def words_of_card(data):
    return data["attached"][0]["card"]


def came_with(prompt):
    return json.JSONDecoder().raw_decode(prompt, prompt.index("\n{\n") + 1)[0]
