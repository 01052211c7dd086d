import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete, Tuple

import agentd
from agentd.algorithms.blueprints import resolve
from agentd.algorithms.families import TABULAR
from agentd.algorithms.table import ALGORITHMS
from agentd.replay.transitions import Trail, Transitions
from agentd.simulation import Simulation
from agentd_client import InvalidInput, LimitExceeded
from agentd_client.records import AgentSpec, Episode
from harness.envs.tabular import Bandit, Gridworld, Roulette
from support import LINE, PUSH, TWO, saved_arrays

NAMES = [name for name, row in ALGORITHMS.items() if row.family is TABULAR]
# With these, an entry is exactly its last target.
EXACT = {"rate_exponent": 0, "initial_deviation": 0, "gamma": 0.5}
embedded = pytest.mark.parametrize("transport", ["embedded"])


@pytest.fixture
def create(host, name):
    def make(algorithm="q", observations=TWO, actions=TWO, *, seed=0, recipe="paper", suffix="", **settings):
        return host.create(name + suffix, algorithm, observations, actions, seed=seed, recipe=recipe, settings=settings)

    return make


def play(agent, env, steps, seed):
    """The actions and rewards of that many steps of learning."""
    history = []
    with agent.stream(learn=True) as stream:
        action = stream.start(env.reset(seed=seed)[0])
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = env.step(action)
            history.append((action, reward))
            action = stream.step(observation, reward, terminated, truncated)
            action = stream.start(env.reset()[0]) if action is None else action
    return np.array(history).T


def check_agreement(create, algorithm, env, **settings):
    agent = create(algorithm, env.observation_space, env.action_space, seed=3, **settings)
    actions, rewards = play(agent, env, 400, seed=4)
    curves = Simulation(algorithm, settings, env.model).run(range(1, 401), [(3, 4)])
    assert curves.first_actions[0].tolist() == np.cumsum(actions == 0).tolist()
    assert curves.reward[0].tolist() == np.cumsum(rewards).tolist()
    assert np.float32(curves.highest_value[0, -1]) == agent.values([0], agent.act([0]))[0]


@embedded
@pytest.mark.parametrize("algorithm", NAMES)
def test_the_compiled_loop_and_the_hosted_agent_agree(create, algorithm):
    check_agreement(create, algorithm, Gridworld(3))


@pytest.mark.parametrize("make", [Bandit, Roulette])
def test_they_agree_on_each_task_and_transport(create, make):
    check_agreement(create, "adaaq", make(), tau=2)


@embedded
def test_they_agree_when_averaging(create):
    check_agreement(create, "adaaq", Gridworld(3), averaging=True, normalise_rewards=True, initial_deviation=0)


def test_runs_do_not_depend_on_the_number_of_threads():
    simulation, seeds = Simulation("adaaq", {}, Roulette().model), [(run, run + 1000) for run in range(250)]
    one, three = (simulation.run([0, 100], seeds, threads=threads) for threads in (1, 3))
    assert np.array_equal(one, three)
    assert len(set(one.highest_value[:, 1])) == 250


@pytest.mark.parametrize(
    ("algorithm", "settings", "simpler", "its_settings"),
    [
        ("maxmin-q", {"members": 1}, "q", {"members": 1}),
        ("self-correcting-q", {"beta": 0}, "q", {"members": 1}),
        ("aq", {"m": 10**9}, "q", {}),
    ],
)
def test_whole_runs_reduce_to_simpler_ones(algorithm, settings, simpler, its_settings):
    first, second = (
        Simulation(*pair, Gridworld(3).model).run([5000], [(0, 1)])
        for pair in ((algorithm, settings), (simpler, its_settings))
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("algorithm", NAMES)
def test_each_finds_the_shortest_way(algorithm):
    model = Gridworld(3, step_rewards=(-1, -1), goal_rewards=(5, 5)).model
    # Once its balance moves, the worst action has a part in the values, which are then not the optimal ones.
    settings = {"eta": 0} if algorithm == "balanced-q" else {}
    reward = Simulation(algorithm, settings, model).run([15_000, 20_000], [(0, 1)]).reward[0]
    assert (reward[1] - reward[0]) / 5000 == pytest.approx((5 - 4) / 5, abs=0.05)


def test_exploration_follows_the_visits_the_schedule_and_the_floor():
    model = Bandit(2).model._replace(is_noisy=False, rewards=np.array([[[-1.0, -1.0], [1.0, 1.0]]]))

    def epsilon(**settings):
        """Around step 1,000: twice the share of the worse action."""
        runs = Simulation("q", settings | {"gamma": 0}, model).run([900, 1100], [(run, 0) for run in range(300)])
        return 2 * np.diff(runs.first_actions).mean() / 200

    assert epsilon() == pytest.approx(1000**-0.5, rel=0.15)
    assert epsilon(epsilon_exponent=0.25) == pytest.approx(1000**-0.25, rel=0.1)
    assert epsilon(final_epsilon=0.2) == pytest.approx(0.2, rel=0.1)
    assert epsilon(final_epsilon=0.2, exploration_steps=2000) == pytest.approx(0.6, rel=0.1)


@embedded
@pytest.mark.parametrize(("clock", "share"), [("visits", 1), ("updates", 0.25)])
def test_fixed_alternation_counts_visits_or_updates(create, clock, share):
    agent = create("aq", Discrete(9), m=1, n=3, clock=clock)
    agent.upload([Episode(range(9), [0] * 8, [0] * 8, True)])
    assert agent.stats().optimistic_share == pytest.approx(share)


@embedded
def test_step_sizes_fall_with_each_entrys_own_count(create):
    agent = create(members=1, rate_exponent=1, final_learning_rate=0.3)
    agent.upload([Episode([0, 1], [action], [reward], True) for action, reward in ((0, 3), (1, 8), (0, 6), (0, 9))])
    assert agent.values([0, 0], [0, 1]).tolist() == [6, 8]
    agent.upload([Episode([0, 1], [0], [16], True)])
    assert agent.values([0], [0]) == pytest.approx([6 + 0.3 * 10])


@pytest.mark.parametrize(("terminated", "expected"), [(False, 1 + 0.5 * 8), (True, 1)])
def test_only_a_termination_stops_the_bootstrap(create, terminated, expected):
    shifted = Discrete(3, start=-1)
    agent = create("q", shifted, shifted, members=1, **EXACT)
    agent.upload([Episode([1, 0], [-1], [8], True), Episode([-1, 1], [1], [1], terminated)])
    assert agent.values([-1], [1]) == [expected]
    assert agent.act([1, -1]).tolist() == [-1, 1]


@embedded
@pytest.mark.parametrize("algorithm", NAMES)
def test_an_illegal_action_is_never_chosen_and_never_in_the_target(create, algorithm):
    agent = create(algorithm, **EXACT)
    agent.upload([Episode([1, 1], [0], [100], True)] * 100)
    agent.upload([Episode([0, 1], [0], [1], False, masks=[[1, 1], [0, 1]])] * 100)
    assert agent.values([1, 0], [0, 0]).tolist() == [100, 1]
    assert agent.act([1], masks=[[0, 1]]) == [1]
    with agent.stream(learn=True) as stream:
        chosen = [stream.start(1, mask=[0, 1]), *(stream.step(1, 0.0, False, mask=[0, 1]) for _ in range(60))]
        stream.step(1, 0.0, True, mask=[0, 0])
    assert set(chosen) == {1}


@embedded
def test_each_combination_of_discrete_parts_has_its_own_row(create):
    agent = create("q", Tuple([Discrete(2, start=5), MultiDiscrete([2, 3])]), members=1, **EXACT)
    states = [(a, [b, c]) for a in (5, 6) for b in range(2) for c in range(3)]
    agent.upload([Episode([state, state], [0], [reward], True) for reward, state in enumerate(states)])
    assert agent.values(states, [0] * 12).tolist() == list(range(12))


@pytest.mark.parametrize("algorithm", ["adaaq", "aq", "self-correcting-q", "adaeq-q"])
def test_a_resumed_agent_goes_on_as_if_it_had_never_stopped(tmp_path, algorithm):
    def train(name, *parts):
        with agentd.embedded(tmp_path) as host:
            host.create(name, algorithm, Discrete(4), Discrete(4))
        for seeds in parts:
            with agentd.embedded(tmp_path) as host:
                for seed in seeds:
                    play(host.agent(name), Gridworld(2), 101, seed)
                arrays = saved_arrays(tmp_path, host.agent(name))
        return {key: array.tolist() for key, array in arrays.items()}

    assert train("whole", [0, 1]) == train("parts", [0], [1])


def test_an_imported_policy_learns_on_from_its_values(host, create, name):
    agent = create("double-q", **EXACT)
    agent.upload([Episode([1, 0], [1], [8], True)] * 30)
    twin = host.import_(f"{name}-twin", host.export(agent.name))
    twin.upload([Episode([0, 1], [0], [0], False)] * 30)
    assert twin.values([1, 0], [1, 0]).tolist() == [8, 4]


def test_background_pacing_learns_every_transition_and_acts_on_it(create):
    agent = create("q", members=1, pacing="background", max_lag=1, **EXACT)
    agent.upload([Episode([0] * 301, [0] * 299 + [1], [-1] * 299 + [7], True)])
    stats = agent.stats()
    assert (stats.steps, stats.updates, stats.skipped_updates) == (300, 300, 0)
    assert agent.values([0], [1]) == [7]


@pytest.mark.parametrize(("reward", "expected"), [(-100.0, 10), (100.0, 2)])
def test_adaeq_sizes_its_subset_by_its_measured_error(reward, expected):
    settings = {"subset": 5, "learning_rate": 0.01, "gamma": 0.5}
    _, learner_type, blueprint = resolve(AgentSpec("adaeq-q", TWO, TWO, settings=settings))
    learner, zeros = learner_type(blueprint, None), np.zeros(100, np.int64)
    learner.observe(Transitions([zeros], zeros, zeros + reward, [zeros], zeros > 0, None, [Trail()] * 100))
    assert learner.tables.subset == [expected]


def test_the_stated_memory_covers_the_tables():
    _, learner_type, blueprint = resolve(AgentSpec("redq-q", Discrete(5000), Discrete(6)))
    learner = learner_type(blueprint, None)
    held = sum(array.nbytes for array in (*learner.tables, *learner.averages, learner.policy.evidence))
    snapshot = sum(array.nbytes for array in learner.policy.snapshot().arrays().values())
    assert learner_type.memory(blueprint) == (snapshot, pytest.approx(held + 2 * snapshot, rel=0.001))


@embedded
def test_the_default_for_discrete_spaces_is_adaaq_and_solves_cliff_walking(create):
    env = gym.make("CliffWalking-v1", max_episode_steps=200)
    agent = create(None, env.observation_space, env.action_space, recipe="tuned", schedule_steps=15_000)
    play(agent, env, 15_000, seed=0)
    state, rewards, ended = env.reset()[0], [], [False]
    while not any(ended):
        state, reward, *ended, _ = env.step(agent.act([state])[0])
        rewards.append(reward)
    assert (agent.spec.algorithm, sum(rewards)) == ("adaaq", -13)


@pytest.mark.parametrize(
    ("arguments", "settings", "error", "message"),
    [
        (["aq"], {"m": 0}, InvalidInput, "m=0"),
        (["aq"], {"n": 0}, InvalidInput, "n=0"),
        (["adaaq"], {"tau": -1}, InvalidInput, "tau=-1"),
        (["adaaq"], {"hidden": 64}, InvalidInput, "no setting 'hidden'"),
        (["q", LINE], {}, InvalidInput, "needs Discrete observations.*use adaadqn"),
        (["q", TWO, PUSH], {}, InvalidInput, "use adaaddpg"),
        (["q", Discrete(10**13)], {}, LimitExceeded, "table would be too large"),
        (["q", MultiDiscrete([1000] * 200)], {}, LimitExceeded, "table would be too large"),
    ],
)
def test_bad_input_is_refused(host, create, name, arguments, settings, error, message):
    with pytest.raises(error, match=message):
        create(*arguments, **settings)
    assert name not in [agent.name for agent in host.agents()]
