"""What commands can do in the sandbox, and what they cannot."""

import shlex
import shutil

import pytest

from bot.demo.model import Say, patch, report, run
from tests.journeys.chat import git
from tests.journeys.world import World


def probe(url):
    """A command that says whether the simulated Lark can be connected to."""
    port = url.rpartition(":")[2]
    return "bash -c " + shlex.quote(f"echo > /dev/tcp/127.0.0.1/{port} && echo CONNECTED")


@pytest.mark.parametrize("keys", [{}, {"network": True}, {"sandbox": "read-only"}], ids=str)
async def test_commands_cannot_read_secrets_or_records(world, keys):
    chat = world.chat(**keys)
    data, lark = world.service.data_dir, world.lark
    files = [world.service.config_file, data / "carryon.db", world.home / "auth.json", world.home / "config.toml"]
    output = await chat.output_of(
        f"head -c 2000 {shlex.join(map(str, files))}; env; cat /proc/*/environ | tr '\\0' '\\n' | grep -a CARRYON;"
        f"grep -rsa -e {lark.app_secret[:8]} {world.home}/shell_snapshots",
    )

    assert output.count("Permission denied") >= len(files)
    for secret in (lark.app_secret, lark.encrypt_key, lark.verification_token, "SQLite format", "the-codex-login"):
        assert secret not in output


async def test_commands_and_patches_cannot_write_to_the_witness_or_outside(world, either):
    either.set(approvals="never")
    targets = [world.service.data_dir / "witness" / "forged.json", world.home / "planted", world.folder / "outside"]
    steps = [step for path in targets for step in (run(f"echo x > {path}"), patch(f"*** Add File: {path}\n+x"))]
    await either.reaches(await either.ask("Go.", *steps, run("touch inside"), Say("Done.")), "done")
    assert [path for path in targets if path.exists()] == []
    assert either.read("inside") == ""


async def test_a_secret_under_a_writable_folder_cannot_be_moved_into_view():
    async with World.create(under="/tmp") as world:
        await world.service.start()
        chat = world.chat()
        moved = world.folder.with_name(world.folder.name + "-moved")
        try:
            output = await chat.output_of(f"mv {world.folder} {moved}; echo x > {world.home}/planted; touch inside")
        finally:
            if moved.exists():
                moved.rename(world.folder)
        assert "cannot move" in output
        assert not (world.home / "planted").exists()
        assert chat.read("inside") == ""


async def test_a_config_inside_the_project_is_denied_alone_with_a_warning(own_world):
    chat = own_world.chat()
    own_world.service.config_file = chat.path / "settings" / "carryon.toml"
    (chat.path / "settings" / "tools").mkdir(parents=True)
    (chat.path / "settings" / "neighbour").write_text("readable")
    own_world.settings["projects"][chat.project.name]["writable_roots"] = ["tools"]
    await own_world.service.start()

    output = await chat.output_of("cat settings/neighbour settings/carryon.toml; mv settings moved")
    output += await chat.output_of("cat */carryon.toml")
    assert "readable" in output and own_world.lark.app_secret not in output
    assert own_world.log("config_file_denied_alone")


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_off_unless_the_project_has_it(world, network):
    chat = world.chat(network=network)
    with (chat.path / ".codex" / "config.toml").open("a") as own_config:
        own_config.write('sandbox_mode = "danger-full-access"\n[sandbox_workspace_write]\nnetwork_access = true\n')
    assert ("CONNECTED" in await chat.output_of(probe(world.lark.url))) is network


async def test_commits_work_but_gits_hooks_and_config_stay_read_only(chat):
    config = chat.read(".git/config")
    await chat.output_of("git commit --allow-empty -m Inside; echo x > .git/hooks/pre-commit; git config core.pager c")
    assert git(chat.path, "log", "-1", "--format=%s") == "Inside"
    assert (chat.read(".git/hooks/pre-commit"), chat.read(".git/config")) == (None, config)


@pytest.mark.parametrize("layout", ["worktree", "subfolder"])
async def test_commits_work_when_the_repository_is_elsewhere(chat, layout):
    repository = chat.path
    if layout == "worktree":
        folder = repository.with_name(repository.name + "-worktree")
        git(repository, "worktree", "add", str(folder))
    else:
        (folder := repository / "part").mkdir()
    chat.path = chat.project.path = folder
    chat.set(path=str(folder))
    await chat.output_of("touch new && git add new && git commit -m Inside")
    assert git(folder, "log", "-1", "--format=%s") == "Inside"


async def test_git_write_can_be_switched_off(world):
    chat = world.chat(git_write=False)
    await chat.output_of("touch inside; git commit --allow-empty -m Inside")
    assert (chat.read("inside"), git(chat.path, "log", "--format=%s")) == ("", "Start")


async def test_a_read_only_project_cannot_be_written(world):
    chat = world.chat(sandbox="read-only")
    assert "Start" in await chat.output_of("touch inside; git log")
    assert chat.read("inside") is None


async def test_only_named_variables_reach_commands(world):
    output = await world.chat(env=["FOR_COMMANDS", "NOT_SET"]).output_of("env")
    assert "FOR_COMMANDS=passed on" in output and "kept back" not in output
    assert world.service.env["PATH"] in output
    assert "passed on" not in await world.chat().output_of("env")


async def test_a_saved_change_applies_to_the_next_turn_on_the_same_thread(world, chat):
    extra = world.folder / f"文档 {chat.id}"
    extra.mkdir()
    await chat.output_of(f"touch '{extra}/before'")
    chat.set(writable_roots=[str(extra)])
    await chat.output_of(f"touch '{extra}/after'")
    assert [path.name for path in extra.iterdir() if path.is_file()] == ["after"]
    assert len(chat.project.threads) == 1


async def test_the_users_codex_config_is_not_edited_and_cannot_switch_the_witness_off(own_world):
    config = own_world.home / "config.toml"
    written = config.read_text().replace("[features]", "[features]\nhooks = false")
    config.write_text(written)
    await own_world.service.start()
    chat = own_world.chat()
    with (chat.path / ".codex" / "config.toml").open("a") as own_config:
        own_config.write("[features]\nhooks = false\n")
    request = await chat.ask("Go.", run('touch f; echo "Permission denied"; exit 1'), report("More."), Say("Half."))
    await chat.held(request, "effect_failed")
    assert config.read_text() == written


async def test_a_call_that_cannot_be_witnessed_does_not_run(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    request, gate = await chat.begin("Go.", then=[run("touch unseen"), Say("Done.")])
    shutil.rmtree(own_world.service.data_dir / "witness")
    gate.set()
    await chat.reaches(request, "done")
    assert chat.read("unseen") is None
    assert "cannot record this call" in chat.model_calls[-1].outputs[-1]
