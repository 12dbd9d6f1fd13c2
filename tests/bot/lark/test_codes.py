"""Each code that Lark documents for a call of ours has its place in the tables."""

import pytest

from bot.lark import advice, codes
from bot.lark.codes import Fix, Trouble
from bot.lark.errors import LarkError

SENDING = """230001 230002 230006 230013 230015 230017 230018 230019 230020 230022 230025 230027 230028 230035 230038
    230049 230054 230055 230075 230099 232009"""
READING = "230001 230002 230006 230013 230027 230110"
UPLOADING = "232096 234001 234002 234006 234007 234010 234041 234042"
DOCUMENTED = {
    "reply": f"{SENDING} 230011 230050 230071 230072 230111",
    "create": f"{SENDING} 230029 230034 230036 230053",
    "patch": "230001 230006 230011 230013 230020 230025 230027 230028 230031 230099 230110 232009",
    "get": f"{READING} 230050",
    "list": f"{READING} 230073 231203 231204",
    "react": """230110 231001 231002 231003 231004 231005 231006 231008 231012 231013 231014 231015 231017 231018
        231019 231020 231021 231022 232009""",
    "download": "230110 234001 234002 234003 234004 234009 234019 234037 234038 234040 234041 234042 234043",
    "upload_file": UPLOADING,
    "upload_image": f"{UPLOADING} 234011 234039",
}


@pytest.mark.parametrize("call", DOCUMENTED)
def test_every_documented_code_is_classified(call):
    assert [code for code in DOCUMENTED[call].split() if int(code) not in codes.TROUBLES] == []


def test_every_fault_of_set_up_has_advice():
    assert set(codes.FIXES.values()) == set(Fix)
    assert all(advice.on(LarkError(code, "")) for code in codes.FIXES)


def test_the_advice_names_the_scope_that_lark_asks_for():
    error = LarkError(99991672, "One of the following scopes is required: [im:resource:upload, im:resource].")
    assert "the scope im:resource and" in advice.on(error)


@pytest.mark.parametrize(
    ("status", "trouble"), [(400, Trouble.REFUSED), (429, Trouble.PASSING), (503, Trouble.PASSING)]
)
def test_a_new_code_is_judged_by_its_status(status, trouble):
    assert LarkError(239999, "", status).trouble is trouble
