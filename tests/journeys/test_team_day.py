"""Six people spend a day with the bot, in Chinese, from `carryon init` on. Nobody edits the config file."""

import json

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.lark.registration import RegistrationSimulator
from bot.demo.model import Say, escalated, patch, report, run
from tests.journeys.chat import Chat, Project, git
from tests.journeys.images import png
from tests.journeys.steps import plan
from tests.journeys.test_setup import Newcomer
from tests.journeys.world import until

NAMES = {
    "ou_lead": "组长",
    "ou_backend": "后端",
    "ou_frontend": "前端",
    "ou_tester": "测试",
    "ou_product": "产品",
    "ou_contractor": "外包",
}


class Day:
    """Each attribute that is named after a role is that person in the team's group."""

    def __init__(self, world, project):
        self.world, self.lark, self.project = world, world.lark, project
        for user in NAMES:
            setattr(self, user.removeprefix("ou_"), Chat(world, project, user, "oc_team", group=True))

    def direct(self, person):
        return Chat(self.world, self.project, person.user, self.lark.direct_chat(person.user), group=False)

    @property
    def last_input(self):
        return json.dumps(self.world.model.calls[-1].body["input"], ensure_ascii=False)


@pytest.fixture
async def day(own_world):
    world, newcomer = own_world, Newcomer(own_world)
    world.projects.append(project := Project(world, "shop", "code"))
    world.lark.names |= NAMES
    world.lark.tenant_keys["ou_contractor"] = "another"
    newcomer.project, newcomer.config = project.path, world.service.config_file
    async with RegistrationSimulator(world.lark) as accounts:
        process, link, _ = await newcomer.begin_scan(accounts, "--config", newcomer.config)
        accounts.confirm(link, "ou_lead")
        assert (await newcomer.finish(process))[0] == 0
    written = newcomer.config.read_bytes()
    world.service.save = lambda: None
    # Only places and waits differ from the defaults.
    world.service.env |= {
        "CARRYON_SERVER__LISTEN": "127.0.0.1:0",
        "CARRYON_DATA_DIR": str(world.service.data_dir),
        "CARRYON_CHAT__PROGRESS_SECONDS": "1",
        "CARRYON_CONTINUATION__DELAY_SECONDS": "0",
    }
    await world.service.start()
    await until(lambda: world.lark.connection.is_open)
    yield Day(world, project)
    assert newcomer.config.read_bytes() == written and world.crashes == []
    await world.check_records()


async def test_a_day_of_six_people(day):
    await the_lead_lets_the_team_in(day)
    await a_discussion_becomes_a_commit(day)
    await a_contractor_is_let_in_with_one_click(day)
    await screenshots_and_their_words_are_one_request(day)
    await everyday_words_approve_stop_and_continue(day)
    await the_lead_takes_over_and_revokes(day)


async def the_lead_lets_the_team_in(day):
    await day.lead.hears(await day.lead.say("/授权 成员"), "现在都可以在该群使用 shop")
    await day.tester.hears(await day.tester.say("/我是谁"), "你在这里可以使用：shop")
    await day.tester.hears(await day.tester.say("/状太"), "你是想发 /状态 吗")


async def a_discussion_becomes_a_commit(day):
    backend = day.backend
    await day.product.talk("满一百元应该包邮。", sender=day.product.user)
    await day.tester.talk("别忘了正好一百元的情况。", sender=day.tester.user)
    await day.contractor.talk("/授权 ou_contractor shop", sender=day.contractor.user)
    request, gate = await backend.begin(
        "照刚才讨论的做。",
        plan(改规则="completed", 提交="in_progress"),
        patch("*** Add File: shipping.py\n+FREE_FROM = 100"),
        then=[report("提交改动。"), Say("规则已改好。")],
    )
    assert [(it["name"], it["text"]) for it in backend.earlier[-1]][:2] == [
        ("产品", "满一百元应该包邮。"),
        ("测试", "别忘了正好一百元的情况。"),
    ]
    await backend.hears(request, "计划：已完成 1/2")
    await day.frontend.hears(await day.frontend.say("/状态"), "后端")

    product = day.direct(day.product)  # A member may use the project only in the group.
    await product.hears(await product.say("/提问 包邮门槛是多少？"), "已帮你向管理员申请")
    question = await day.product.ask(
        "/提问 包邮门槛是多少？", run("cat shipping.py"), Say("一百元。"), thread_id="omt_1"
    )
    await day.product.hears(question, "一百元。")

    backend.expect(run("git add -A && git commit -qm 满额包邮"), Say("已提交。"))
    gate.set()
    answer = await backend.hears(request, "已提交。")
    assert git(backend.path, "log", "-1", "--format=%an %s") == "后端 满额包邮"
    await backend.hears(request, "shipping.py")

    reply = await day.tester.ask("正好一百元呢？", Say("也包邮。"), quoting=answer.id, mention_bot=False)
    await day.tester.hears(reply, "也包邮。")
    assert "测试" in day.last_input and "ou_tester" in day.last_input


async def a_contractor_is_let_in_with_one_click(day):
    contractor, lead = day.contractor, day.direct(day.lead)
    refused = await contractor.say("帮我看看样式。")
    await contractor.hears(refused, "已帮你向管理员申请")
    card = await until(lambda: next((it for it in day.lark.messages(lead.id) if "外包" in it.text), None))
    assert "没有显示此人属于你的组织" in card.text
    await lead.click(card, "允许 shop")
    await contractor.hears(refused, "你已获得权限")
    await contractor.done("帮我看看样式。")


async def screenshots_and_their_words_are_one_request(day):
    lead = day.direct(day.lead)
    images = [{"image_key": day.lark.upload("img", png(width))} for width in (1, 2)]
    sent = [await lead.post("image", image) for image in images]
    request = await lead.done("这两处错位了。")
    assert day.last_input.count('"input_image"') == 2
    assert {(await lead.audit(it))["turns"][0]["id"] for it in (*sent, request)} == {
        (await lead.audit(request))["turns"][0]["id"]
    }


async def everyday_words_approve_stop_and_continue(day):
    frontend = day.frontend
    request = await frontend.ask("清理缓存。", escalated("touch ../cleaned"), Say("已清理。"))
    card = await frontend.hears(request, "touch ../cleaned")
    await day.tester.talk("好的", sender=day.tester.user)
    await frontend.say("好的", quoting=card.id, mention_bot=False)
    story = await frontend.reaches(request, "done")
    assert [asked["answered_by"] for asked in story["questions"]] == [frontend.user]

    long, _ = await frontend.begin("重写整个首页。")
    await frontend.say("停")
    await frontend.reaches(long, "stopped")

    held = await day.tester.ask("跑回归测试。", report("跑支付用例。", blocked_on="测试账号。"), Say("还差支付。"))
    await day.tester.hears(held, "需要：测试账号。")
    day.tester.expect(Say("支付用例也通过了。"))
    await day.tester.say("继续")
    await day.tester.hears(held, "支付用例也通过了。")


async def the_lead_takes_over_and_revokes(day):
    lead = day.direct(day.lead)
    held = await day.backend.ask("发布到预发环境。", report("发布。", blocked_on="确认窗口。"), Say("等待确认。"))
    await day.backend.hears(held, "需要：确认窗口。")
    holds = await lead.hears(await lead.say("/挂起"), "发布到预发环境。")
    lead.expect(Say("已发布。"))
    await lead.click(holds, *card_buttons(holds.content))
    await day.backend.hears(held, "组长 已接手")
    await day.backend.hears(held, "已发布。")

    await lead.hears(await lead.say("/撤权 ou_frontend"), "在所有聊天里使用 shop 的权限")
    await day.frontend.hears(await day.frontend.say("再改一处。"), "所以没有执行")
    listed = json.loads((await day.world.cli("grants", "--json")).stdout)
    assert [(it["source"], it["kind"]) for it in listed] == [
        ("config", "user"),
        ("chat", "members"),
        ("chat", "user"),
        ("chat", "excluded"),
    ]
