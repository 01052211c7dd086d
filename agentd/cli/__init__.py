"""The `agentd` command: the daemon, and the care of stored agents."""

from agentd.cli import agents
from agentd.cli.importing import import_agent
from agentd.cli.serve import serve
from agentd.common import terminal
from agentd.common.help import App

app = App("Host trained policies and online learners for simulators in any language.")
app.command()(serve)
app.command("list")(agents.list_agents)
for command in (agents.show, agents.publish, agents.rollback, agents.delete, agents.export):
    app.command()(command)
app.command("import")(import_agent)


def main() -> None:
    terminal.run(app)
