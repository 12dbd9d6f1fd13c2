import pytest

from core.agents.codex.program import explain_exit


@pytest.mark.parametrize(
    "output",
    [
        'Error: config.toml:3:5: invalid type: string "TOKEN=hush", expected a map in `mcp_servers.x.env`',
        "Error: TOML parse error at line 3, column 9\n  |\n3 | token = hush\n  |         ^\nexpected a quote",
    ],
)
def test_the_reason_for_an_exit_quotes_no_value_from_the_config(output):
    reason = explain_exit("/home", output)
    assert ("hush" in reason, "expected a" in reason) == (False, True)
