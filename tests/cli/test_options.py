import pytest

from ringfence_schemas.policy import Policy
from ringfence_services.cli import serve
from ringfence_services.cli.main import COMMANDS, main
from ringfence_services.cli.options import Parser, parse, read_settings
from ringfence_services.sidecar.settings import ModelSettings, SidecarSettings


def parsed(argv, **environment):
    parser = Parser()
    serve.add_arguments(parser)
    return parse(parser, "serve", argv, environment, COMMANDS)


def test_a_flag_beats_the_environment_which_beats_the_table_which_beats_the_top(tmp_path):
    file = tmp_path / "ringfence.toml"
    file.write_text("plan = 1\ndepth = 2\nperiod-days = 3\n[serve]\nplan = 4\ndepth = 5\n")

    def policy(*argv, **environment):
        return read_settings(parsed(["--config", str(file), *argv], **environment), Policy)

    assert policy() == Policy(plan=4, depth=5, period_days=3)
    assert policy(RINGFENCE_PLAN="6").plan == 6
    assert policy("--plan", "7", RINGFENCE_PLAN="6").plan == 7


def test_switches_and_lists_come_from_the_environment_too():
    args = parsed([], RINGFENCE_SHADOW="true", RINGFENCE_OUTPUT="a=label,b=logits")
    assert read_settings(args, SidecarSettings).shadow
    assert read_settings(args, ModelSettings).output == ("a=label", "b=logits")
    assert not parsed(["--no-shadow"], RINGFENCE_SHADOW="1").shadow
    assert parsed(["--output", "c=label"], RINGFENCE_OUTPUT="a=label").output == ["c=label"]


def test_one_file_serves_every_command(tmp_path):
    file = tmp_path / "ringfence.toml"
    file.write_text('html = "report.html"\nplan = 5\n[scan]\njson = true\n')
    assert parsed([], RINGFENCE_CONFIG=str(file)).plan == "5"


SERVE = ["serve", "--model", "m", "--upstream", "http://127.0.0.1:9", "--reference", "none.npy"]


@pytest.mark.parametrize(
    ("argv", "config", "cause"),
    [
        ([], "", "COMMAND"),
        (["serv"], "", "invalid choice"),
        (["serve"], "", "--model"),
        (["serve", "--model", "m"], "", "--upstream"),
        ([*SERVE, "--upstream", "localhost:9"], "", "http://"),
        ([*SERVE, "--plan", "10,000"], "", "--plan: expected a plain number"),
        ([*SERVE, "--plan", "nan"], "", "--plan"),
        ([*SERVE, "--plan", "0"], "", "--plan"),
        ([*SERVE, "--min-noise", "0.5"], "", "max_noise"),
        ([*SERVE, "--output", "p=chances"], "", "chances"),
        (SERVE, "", "none.npy: No such file"),
        ([*SERVE, "--log-level", "INFO"], "", "choose from 'debug'"),
        (["explain", "ann", "--admin-url", "http://127.0.0..1:9"], "", "--admin-url"),
        (["link", "ann", ""], "", "is empty"),
        ([*SERVE, "--config", "absent.toml"], "", "absent.toml"),
        (SERVE, "plan = ", "not valid TOML"),
        (SERVE, "plam = 5", "did you mean plan"),
        (SERVE, "[serve]\nhtml = 'x'", "unknown setting html"),
        (SERVE, "[model.m]\nplan = 5", "did you mean model"),
        (SERVE, "[models.m]\nport = 5", "unknown setting: port"),
        (SERVE, "[plans]\ngold = 'big'", "[plans]"),
        (SERVE, "plan = [1, 2]", "single value"),
    ],
)
def test_bad_usage_gets_one_message_that_names_the_cause(
    argv, config, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    if config:
        (tmp_path / "c.toml").write_text(config)
        argv = [*argv, "--config", "c.toml"]
    assert main(argv) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert (out, err.count("\n")) == ("", 1)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"ringfence {command}" in capsys.readouterr().out
