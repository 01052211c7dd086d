"""The tasks, and who plays each."""

from dataclasses import replace
from typing import NamedTuple

from known_answers.models import ACTOR_CRITIC, DQN, END, FAMILIES, TABLE, Maze, Regulator, ends, leads

ONLINE, TAKEN, UPLOADED = "online", "taken", "uploaded"


class Task(NamedTuple):
    model: Maze | Regulator
    route: str = ONLINE
    """The agent's own actions, or a controller's: named by `taken=`, or in uploaded episodes."""
    forward: float = 0.5
    """The controller's chance of move 1."""
    families: tuple = FAMILIES
    steps: int | None = None
    """Where the length is part of the task."""


# Going is worth 0.97, but a return that sums what a random walker did next is worth -0.73.
CORRIDOR = Maze([[ends(0.3), leads(1)], [ends(-1), leads(2)], [ends(-1), leads(3)], [ends(-1), ends(1)]])
RARE_REWARD = Maze([[ends(0.3), [(0.1, 10, END), (0.9, 0, END)]]])
RARE_LOSS = Maze([[ends(-1.8), [(0.1, -10, END), (0.9, 0, END)]]])
DELAYED = Maze([[ends(0.5), leads(1)], *([leads(state + 1)] * 2 for state in range(1, 7)), [ends(1)] * 2])
# The way along the edge is best only for a policy that never slips. A fall leads back to the start.
CLIFF = Maze(
    [
        [ends(-1), leads(1, -0.1)],
        [leads(0, -5), leads(2, -0.1)],
        [leads(0, -5), leads(3, -0.1)],
        [leads(0, -5), ends(-0.1)],
    ]
)
SLIPPERY = Maze(
    [
        [ends(0.2), [(0.7, 0, 1), (0.3, 0, 2)]],
        [ends(1), [(0.5, 0, 0), (0.5, 0, END)]],
        [ends(-1), [(0.5, 0.5, END), (0.5, -1, 1)]],
    ]
)
# Move 0 is known to pay 2 at the observation that state 0 leads to, but is illegal for whoever comes that way.
MASKED = Maze([[ends(0.6), leads(2)], [ends(2), ends(0.2)], [None, ends(0.2)]], starts=(0, 1), looks_like={2: 1})
# No episode is long enough to lead from the first states to the reward.
CUT_SHORT = replace(CORRIDOR, starts=(0, 1, 2, 3), limit=2)
GLITCH = Maze([*CORRIDOR.outcomes, [ends(0.5)] * 2], starts=(0, 0, 0, 4), glitch_in=4)
LATE = Maze([*CORRIDOR.outcomes, [ends(0)] * 2], held_in=4)

NETWORKS = DQN, ACTOR_CRITIC
TASKS = {
    "corridor": Task(CORRIDOR),
    "corridor-uploaded": Task(CORRIDOR, UPLOADED, steps=20_000),
    "poor-controller": Task(CORRIDOR, TAKEN, forward=0.4),
    "rare-reward": Task(RARE_REWARD, UPLOADED),
    "rare-loss": Task(RARE_LOSS, UPLOADED),
    "delayed-reward": Task(DELAYED),
    "cliff": Task(CLIFF),
    "random-transitions": Task(SLIPPERY),
    "masks": Task(MASKED, families=(TABLE, DQN)),
    "truncation": Task(CUT_SHORT),
    "tiny-rewards": Task(replace(CORRIDOR, reward_unit=1e-6)),
    "large-rewards": Task(replace(CORRIDOR, reward_unit=1e6)),
    "tiny-observations": Task(replace(CORRIDOR, observation_unit=1e-8), families=NETWORKS),
    "large-observations": Task(replace(CORRIDOR, observation_unit=1e6), families=NETWORKS),
    "one-huge-reward": Task(GLITCH, UPLOADED),
    # Uploaded, since by then an agent's own exploration has faded.
    "late-large-rewards": Task(replace(LATE, reward_unit=1e3), UPLOADED),
    "late-tiny-rewards": Task(replace(LATE, reward_unit=1e-3), UPLOADED),
    "action-cost": Task(Regulator(), families=(ACTOR_CRITIC,)),
}
CASES = [(name, family) for name, task in TASKS.items() for family in task.families]
