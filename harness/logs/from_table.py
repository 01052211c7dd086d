"""A log from a table with a row for each step."""

import numpy as np

from agentd_client import InvalidInput
from harness.logs import cells, columns
from harness.logs.columns import Columns
from harness.logs.log import Log, Rows, Target, from_rows
from harness.logs.sequence import Sequence
from harness.logs.tables import Table


def read(table: Table, given: Columns, target: Target | None) -> Log:
    roles = _roles(table, given, target)
    if table.frame.empty:
        raise InvalidInput("it has no rows under its headings")
    observations, actions = (cells.numbers(table, roles[role]) for role in ("observation", "action"))
    scored = [*roles.get("reward", ()), *roles.get("cost", ())]
    signs = [1] * len(roles.get("reward", ())) + [-1] * len(roles.get("cost", ()))
    scores = cells.numbers(table, scored, np.float64)
    if scores.shape[1] != len(signs):
        raise InvalidInput(f"each row has several numbers for {columns.listed(scored)}; a step has one reward")
    is_bare = np.isnan(actions).all(axis=1) & np.isnan(scores).all(axis=1)
    cells.require_filled(table, roles["observation"], observations)

    sequence = Sequence(table, roles)
    order, closes = sequence.order, is_bare[sequence.order]
    flags = {role: np.zeros(len(order), bool) for role in ("terminated", "truncated", "done")}
    for role in flags.keys() & roles.keys():
        flag = cells.flags(table, roles[role][0], spared=is_bare)[order]
        # The flag may be on the last action's row, before the one with the final observation.
        moves = flag & np.roll(closes, -1) & ~sequence.changes()
        flags[role] = flag & ~moves | np.roll(moves, 1)
    ends = sequence.ends(flags["terminated"] | flags["truncated"] | flags["done"])
    is_bare[order] = closes & ends
    cells.require_filled(table, roles["action"], actions, is_bare)
    cells.require_filled(table, scored, scores, is_bare)
    following = None
    if names := roles.get("next_observation"):
        following = cells.numbers(table, names)
        cells.require_filled(table, names, following, is_bare)
        if following.shape != observations.shape:
            raise InvalidInput(f"{columns.listed(names)} must hold as many numbers as the observation")
        following = np.where(is_bare[:, None], observations, following)[order]

    rewards, notes = (scores * signs).sum(axis=1)[order], _reading(table, roles)
    terminated = flags["terminated"]
    if "done" in roles and "terminated" not in roles:
        terminated = flags["done"] & ~flags["truncated"]
        if "truncated" not in roles:
            terminated &= ~_at_time_limit(terminated, ends, closes, rewards, target)
            notes.append(_meaning_of_done(roles["done"][0], flags["done"].sum(), int(terminated.sum())))
    # A column named after a quantity, such as obs_temperature, is no table's state even if it is whole.
    may_be_states = " " not in columns.words(roles["observation"][0])
    numbers = table.frame.index.to_numpy()[order]
    rows = Rows(
        numbers, observations[order], following, actions[order], rewards, ends, terminated, closes, may_be_states, True
    )
    return from_rows(rows, target, roles, notes)


def _roles(table: Table, given: Columns, target: Target | None) -> Columns:
    roles = columns.assign(table.headings, given)
    if target:
        for role, space in (("observation", target.observation_space), ("action", target.action_space)):
            if role not in given:
                # An agent's second log is read in the order of its first.
                known = target.columns.get(role, [])
                roles[role] = known if set(known) == set(roles[role]) else columns.in_order_of(space, role, roles[role])
    if "next_observation" not in given and (names := columns.following(roles["observation"], table.headings)):
        roles["next_observation"] = names
    return roles


def _reading(table: Table, roles: Columns) -> list[str]:
    used = {name for names in roles.values() for name in names}
    titles = {role: role.replace("_", " ").capitalize() for role in roles} | {"cost": "Cost (the reward, negated)"}
    notes = [f"{titles[role]}: {columns.listed(names)}" for role, names in roles.items()]
    unused = [name for name in table.headings if name not in used]
    return [*notes, f"Not used: {columns.listed(unused)}"] if unused else notes


def _at_time_limit(
    done: np.ndarray, ends: np.ndarray, closes: np.ndarray, rewards: np.ndarray, target: Target | None
) -> np.ndarray:
    """Which of the `done` rows a time limit explains, since `done` stands for both kinds of ending."""
    last = np.flatnonzero(ends)
    lengths = np.diff(last, prepend=-1) - closes[last]
    at_limit = np.zeros_like(done)
    if target and target.time_limit:
        at_limit[last] = lengths >= target.time_limit
        return at_limit
    is_longest = lengths == lengths.max()
    if lengths.max() > 1 and (is_longest.sum() > 1 or len(last) == 1):
        final = (last - closes[last])[is_longest]
        paid, usual = rewards[final], np.delete(rewards, [*last, *final])
        # A task that ends with a reward unlike any other has really ended, however alike its episodes' lengths.
        at_limit[last[is_longest]] = not ((paid > usual.max()) | (paid < usual.min())).all()
    return at_limit


def _meaning_of_done(heading: str, count: int, terminated: int) -> str:
    return (
        f"Assumed: {heading} marks a time limit in {count - terminated:,} episodes, and the task's own end in "
        f"{terminated:,}. To say otherwise, name that column with --column truncated=... or terminated=..."
    )
