import numpy as np
import pytest

import agentd
from agentd.algorithms.families import TABULAR
from agentd.algorithms.table import ALGORITHMS
from agentd_client import InvalidInput
from support import LINE, PUSH, TWO, feed, fingerprint, saved_arrays

BASELINES = [name for name, row in ALGORITHMS.items() if "-" in name and row.family is not TABULAR]
embedded = pytest.mark.parametrize("transport", ["embedded"])


def actions_of(algorithm):
    return PUSH if algorithm.endswith("ddpg") else TWO


@embedded
@pytest.mark.parametrize("algorithm", BASELINES)
def test_each_learns_to_match_the_sign_of_its_observation(create, algorithm):
    is_box = actions_of(algorithm) is PUSH
    rates = {"learning_rate": 0.01} | ({"actor_learning_rate": 0.01} if is_box else {})
    agent = create(algorithm, LINE, actions_of(algorithm), **rates)
    with agent.stream(learn=True) as stream:
        for sign in np.random.default_rng(0).choice([-1.0, 1.0], 400):
            action = stream.start([sign])
            stream.step([0.0], sign * float(action[0] if is_box else 2 * action - 1), True)
    actions = agent.act([[-1.0], [1.0]])
    assert actions.ravel() == pytest.approx([-1 if is_box else 0, 1], abs=0.2)
    assert agent.values([[-1.0], [1.0]], actions) == pytest.approx([1, 1], abs=0.3)


@embedded
@pytest.mark.parametrize(
    ("algorithm", "settings", "simpler", "its_settings"),
    [
        ("maxmin-dqn", {"members": 1}, "dqn", {}),
        ("averaged-dqn", {"members": 1}, "dqn", {}),
        ("balanced-dqn", {"eta": 0}, "dqn", {}),
        ("self-correcting-dqn", {"beta": 0}, "ddqn", {}),
        ("self-correcting-dqn", {"beta": 1}, "dqn", {}),
        ("averaged-ddpg", {"members": 1, "policy_delay": 1, "target_noise": 0}, "ddpg", {}),
        ("averaged-ddpg", {}, "addpg", {"m": 10**6}),
    ],
)
def test_whole_learners_reduce_to_simpler_ones(create, algorithm, settings, simpler, its_settings):
    actions = actions_of(algorithm)
    agents = create(algorithm, LINE, actions, **settings), create(simpler, LINE, actions, **its_settings)
    for agent in agents:
        feed(agent, 8)
    assert fingerprint(agents[0]) == pytest.approx(fingerprint(agents[1]), abs=1e-6)


@embedded
@pytest.mark.parametrize(("algorithm", "network", "changed"), [("redq-dqn", "q", 1), ("redq-ddpg", "critics", 10)])
def test_an_update_trains_one_q_network_but_every_critic(create, store, algorithm, network, changed):
    agent = create(algorithm, LINE, actions_of(algorithm), learning_starts=19)
    before = saved_arrays(store, agent, "policy")[f"{network}.0.weight"]
    feed(agent, 2)
    assert agent.stats().updates == 1
    assert (saved_arrays(store, agent, "policy")[f"{network}.0.weight"] != before).any(axis=(1, 2)).sum() == changed


@pytest.mark.parametrize("algorithm", ["adaeq-dqn", "adaeq-ddpg"])
def test_adaeq_widens_its_subset_when_it_overestimates_and_resumes_with_it(tmp_path, algorithm):
    def train(name, reward, *lengths):
        settings = {"hidden": [8], "batch_size": 8, "learning_starts": 0, "updates_per_step": 5, "learning_rate": 1e-4}
        with agentd.embedded(tmp_path, device="cpu") as host:
            host.create(name, algorithm, LINE, actions_of(algorithm), settings=settings | {"subset": 5})
        for length in lengths:
            with agentd.embedded(tmp_path, device="cpu") as host, host.agent(name).stream(learn=True) as stream:
                for _ in range(length):
                    stream.start([0.0])
                    stream.step([0.0], reward, True)
                result = host._transport.loaded[name].training.learner.subset, fingerprint(host.agent(name))
        return result

    whole = train("whole", -100.0, 70)
    assert train("low", 100.0, 70)[0] < 5 < whole[0]
    assert train("parts", -100.0, 60, 10) == whole


@pytest.mark.parametrize(
    ("algorithm", "actions", "settings", "message"),
    [
        *((f"{rule}-ddpg", PUSH, {}, "means nothing") for rule in ("softmax", "self-correcting", "weighted-double")),
        ("ebql-ddpg", PUSH, {}, "use ebql-q or ebql-dqn"),
        ("maxmin-ddpg", PUSH, {}, "td3"),
        ("maxmin-dqn", PUSH, {}, "use adaaddpg"),
        ("ebql-dqn", TWO, {"members": 1}, "at least 2 members"),
        ("redq-dqn", TWO, {"members": 3, "subset": 4}, "at least 4 members"),
        ("order-dqn", TWO, {"members": 3, "rank": 4}, r"at least 4 members \(its rank"),
        ("order-ddpg", PUSH, {}, "no order-ddpg"),
        ("aeq-dqn", TWO, {}, "as aeq-ddpg"),
        ("ddqn", TWO, {"members": 3}, "no setting 'members'"),
        ("dqn", TWO, {"stacked_frames": True}, "stacked along"),
    ],
)
def test_what_means_nothing_is_refused(create, algorithm, actions, settings, message):
    with pytest.raises(InvalidInput, match=message):
        create(algorithm, LINE, actions, **settings)
