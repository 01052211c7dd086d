"""Runs `harness.train` and `harness.evaluate` in a real IPython kernel, each cell twice.

`pip install nbclient ipykernel; cd tests && python -m endurance.notebook`
"""

import os
import tempfile

import nbformat
from nbclient import NotebookClient

TRAIN = """
import gymnasium as gym, harness
env = gym.make("CartPole-v1")
agent = harness.train(env, steps=20_000, agent="pole")
"""
EVALUATE = 'harness.evaluate(agent, env, episodes=20, against="random")'


def shown(cell: nbformat.NotebookNode) -> str:
    return "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs)


class Client(NotebookClient):
    """Also keeps the progress, which is gone by the end of a cell."""

    updates: list[str] = []  # noqa: RUF012 (there is one client)

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            self.updates.append(msg["content"]["data"].get("text/html", ""))
        return super().process_message(msg, cell, cell_index)


def main() -> None:
    cells = [nbformat.v4.new_code_cell(code) for code in (TRAIN, EVALUATE, TRAIN, EVALUATE)]
    with tempfile.TemporaryDirectory() as store:
        os.environ["AGENTD_STORE"] = store
        os.environ.pop("AGENTD_SERVER", None)
        client = Client(nbformat.v4.new_notebook(cells=cells))
        trained, judged, retrained, rejudged = map(shown, client.execute().cells)
    assert any("<progress" in update and "steps/s" in update for update in client.updates)
    assert "image/png" in trained and "<progress" not in trained
    assert "image/png" in retrained and "already has 20,000 steps" in retrained
    assert "is better than random" in judged and "Calibration" in judged and judged == rejudged
    curves = sum("image/png" in update for update in client.updates)
    print(f"passed, with {len(client.updates)} updates of progress, {curves} of them with curves")


if __name__ == "__main__":
    main()
