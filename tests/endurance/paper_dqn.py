"""Plain DQN on the `paper` recipe, by agentd or by Stable-Baselines3, to tell the recipe's faults from ours.

Run `python -m endurance.paper_dqn agentd|sb3 pixelcopter|breakout STEPS SEED`.
"""

import sys
import tempfile
from unittest import mock

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.monitor import Monitor
from torch.nn import functional

import agentd
import harness
from benchmarks.peers.sb3_like import TorchConvolution
from harness.envs.task import Task


def ours(name, steps, seed, store):
    agent = harness.train(name, steps, algo="dqn", recipe="paper", seed=seed, envs=1, eval_episodes=0, store=store)
    return agent.stats().recent_return


def theirs(name, steps, seed, store):
    env = Monitor(Task.named(name).build())
    with agentd.embedded(store, device="cpu") as host:
        given = host.create("a", "dqn", env.observation_space, env.action_space, recipe="paper").spec.settings
    optimiser = {"alpha": given["square_decay"], "eps": given["optimiser_epsilon"]}
    network = {"net_arch": list(given["hidden"]), "optimizer_class": torch.optim.RMSprop}
    network["optimizer_kwargs"] = optimiser | {"centered": given["optimiser"] == "centred-rmsprop"}
    if len(env.observation_space.shape) == 3:
        network["features_extractor_class"] = TorchConvolution
    model = sb3.DQN(
        "MlpPolicy",
        env,
        **{key: given[key] for key in ("learning_rate", "batch_size", "learning_starts", "gamma")},
        buffer_size=given["replay_size"],
        train_freq=1,
        target_update_interval=given["target_period"],
        exploration_fraction=(given["learning_starts"] + given["exploration_steps"]) / steps,
        exploration_final_eps=given["final_epsilon"],
        max_grad_norm=given["max_gradient_norm"] or np.inf,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )
    for key, weights in model.q_net.named_parameters():
        (torch.nn.init.kaiming_normal_ if key.endswith("weight") else torch.nn.init.zeros_)(weights)
    model.q_net_target.load_state_dict(model.q_net.state_dict())
    # It has no option for its loss.
    loss = functional.mse_loss if given["loss"] == "mse" else functional.smooth_l1_loss
    with mock.patch.object(functional, "smooth_l1_loss", loss):
        model.learn(steps)
    return np.mean(env.get_episode_rewards()[-100:])


if __name__ == "__main__":
    library, name, steps, seed = sys.argv[1:]
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as store:
        score = {"agentd": ours, "sb3": theirs}[library](name, int(steps), int(seed), store)
    print(f"{library} on {name}, {int(steps):,} steps, seed {seed}: {score:.1f} over the last 100 episodes")
