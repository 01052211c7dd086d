"""The pages' own code, run as it is printed."""

import re
from pathlib import Path

import numpy as np

import agentd

ROOT = Path(__file__).parents[1]


def blocks(page):
    """(language, text) for each block of code."""
    return re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def play_against_chance(env, agent, player, generator):
    env.reset()
    for mover in env.agent_iter():
        seen, reward, ended, *_ = env.last()
        if ended and mover == player:
            return reward
        if ended:
            env.step(None)
        elif mover == player:
            env.step(agent.act([seen["observation"]], masks=[seen["action_mask"]])[0])
        else:
            env.step(generator.choice(np.flatnonzero(seen["action_mask"])))


def test_two_pettingzoo_players_teach_one_agent_both_sides(tmp_path):
    (recipe,) = [text for _, text in blocks("python.md") if "pettingzoo" in text]
    with agentd.embedded(tmp_path, device="cpu") as host:
        exec(recipe, names := {"host": host})
        env, agent, generator = names["env"], names["agent"], np.random.default_rng(0)
        assert agent.stats().episodes == 2 * (names["game"] + 1)
        first, second = (
            np.mean([play_against_chance(env, agent, player, generator) for _ in range(200)])
            for player in env.possible_agents
        )
    # Random play earns 0.3 when it moves first, and -0.3 when it moves second.
    assert first > 0.6 and second > 0.1
