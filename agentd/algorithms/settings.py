"""Every setting, with its type, range and meaning. The recipes supply the values not defaulted here."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from agentd.common.values import LARGEST_COUNT, count, counts


def _widths(value: Any) -> Any:
    if isinstance(value, str):
        return counts(value)
    return [value] if isinstance(value, int | float) else value


Whole = Annotated[int, BeforeValidator(lambda value: count(value) if isinstance(value, str) else value)]
Count = Annotated[Whole, Field(le=LARGEST_COUNT)]
Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=65536)], ...], BeforeValidator(_widths)]


class Settings(BaseModel):
    """What every learner has."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    gamma: float = Field(0.99, ge=0, le=1)
    """Discount factor."""
    schedule_steps: Count = Field(ge=1)
    """Steps over which schedules fall to their floors, where they then stay."""
    tau: float = Field(1.0, ge=0)
    """How sharply adaptive alternation prefers the smaller TD error, or softmax the larger value."""
    m: Count = Field(4, ge=1)
    """Optimistic targets in each cycle of fixed alternation."""
    n: Count = Field(4, ge=1)
    """Pessimistic targets in each cycle of fixed alternation."""
    members: Whole = Field(1, ge=1, le=1000)
    """Tables, Q networks or critics in the ensemble."""
    subset: Whole = Field(2, ge=2)
    """Random members that the minimum spans. AdaEQ starts with this many."""
    rank: Whole = Field(2, ge=1)
    """Which member's estimate counts, from the smallest up."""
    eta: float = Field(0.2, ge=0, le=1)
    """How far a TD error moves the balance between the best and the worst action."""
    beta: float = Field(2.0, ge=0, le=1e6)
    """How far self-correction moves the choice of action toward the previous estimates."""
    c: float = Field(1.0, ge=1e-9, le=1e9)
    """In the units of `tau`: the gap at which weighted double weighs both alike, or the error that AdaEQ tolerates."""
    pacing: Literal["lockstep", "background"] = "lockstep"
    """Whether a step waits for the updates of the steps before it, or they run behind."""
    max_lag: Count = Field(256, ge=1)
    """Background pacing: the most updates that may be due. Any more are skipped."""


class TabularSettings(Settings):
    clock: Literal["visits", "updates"] = "visits"
    """What fixed alternation counts: the updated table's visits to (s, a), or all updates."""
    normalise_rewards: bool = False
    """`tau` and `c` count in units of the second largest reward seen, rather than in the environment's."""
    averaging: bool = False
    """Entries average all their rewards alike. Off, they follow the three step-size settings below."""
    learning_rate: float = Field(1.0, gt=0, le=1)
    """The step size of an entry's first update."""
    rate_exponent: float = Field(0.8, ge=0, le=1)
    """An entry's n-th update has the step size learning_rate / n^this."""
    final_learning_rate: float = Field(0.0, ge=0, le=1)
    """The floor of the step size."""
    epsilon_exponent: float = Field(0.5, ge=0)
    """On the n-th visit to a state, the chance of a random action is at least 1 / n^this."""
    final_epsilon: float = Field(ge=0, le=1)
    """The floor of that chance."""
    exploration_steps: Count = Field(ge=0)
    """Steps over which the floor falls from 1 to `final_epsilon`."""
    initial_deviation: float = Field(0.01, ge=0, le=1e9)
    """Entries start as normal draws around 0, with this deviation."""


class DeepSettings(Settings):
    """What the DQN and actor-critic learners share."""

    encoder: str = Field("parts", max_length=64)
    """parts: convolutions for each picture or grid. flat: none for those in a Dict or Tuple. Or a plug-in's name."""
    network: str = Field("dense", max_length=64)
    """What follows the encoder: dense layers as in `hidden`, or a plug-in's name."""
    hidden: Widths = Field(min_length=1, max_length=16)
    """Widths of the dense hidden layers, which follow any convolutions."""
    layer_norm: bool
    """LayerNorm before each hidden ReLU."""
    norm_by_position: bool = False
    """After a convolution, LayerNorm spans each position's filters rather than the whole picture."""
    normalise_observations: bool
    """Standardise numeric observations by their running mean and deviation."""
    quiet_events: bool = False
    """Standardising does not magnify observations that are often exactly 0, such as contact forces."""
    channels: Literal["first", "last"]
    """Which axis of a three-dimensional observation holds its channels. The recipes guess from its shape."""
    initial_weights: Literal["uniform", "he-normal"] = "uniform"
    """Uniform within 1 / sqrt(inputs), as in torch; or normal with variance 2 / inputs, and biases of 0."""
    reward_scale: float = Field(ge=0, le=1e9)
    """Factor on rewards inside the learner; with 0, it fits one itself. Values are in the environment's units."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1], as is usual on Atari. Values are then in those units; scores never."""
    stacked_frames: bool = False
    """Observations slide over frames along their first axis, so the replay stores each frame once."""
    batch_size: Whole = Field(ge=1, le=65536)
    """Transitions in one update."""
    replay_size: Count = Field(ge=1)
    """Transitions that the replay holds."""
    recency: Whole = Field(1, ge=1, le=100)
    """Each sampled transition is the newest of this many random ones."""
    learning_starts: Count = Field(ge=0)
    """Steps of random actions before the first update."""
    updates_per_step: float = Field(gt=0, le=100)
    """Updates for each environment step; 0.25 is one for every four."""
    n_step: Whole = Field(ge=1, le=100)
    """The most rewards summed before the target bootstraps. The sum stops before an action that is not greedy."""
    precision: Literal["mixed", "float32"] = "mixed"
    """Mixed: updates round the operands of hidden layers' products. Weights, acting and all else stay in float32."""
    accelerate: bool = True
    """Built-in networks update through compiled passes. Off, they use autograd, as all others do."""
    cuda_graphs: bool = True
    """On a GPU, each update is one replayed graph."""
    loss: Literal["mse", "huber"] = "mse"
    """Loss on the TD error."""
    optimiser: Literal["adam", "rmsprop", "centred-rmsprop"] = "adam"
    """The optimiser of every network."""
    learning_rate: float = Field(gt=0)
    """First learning rate of the Q networks."""
    shared_rate: float = Field(0.0, ge=0, le=1e3)
    """After a convolution, the factor on that rate for what all positions learn together."""
    final_rate_fraction: float = Field(gt=0, le=1)
    """Share of each learning rate that is left at `schedule_steps`."""
    square_decay: float = Field(0.999, gt=0, lt=1)
    """Decay of the optimiser's mean squared gradient."""
    optimiser_epsilon: float = Field(1e-8, ge=1e-12)
    """Added to the optimiser's denominator."""
    weight_decay: float = Field(0.0, ge=0)
    """Decoupled weight decay, as in AdamW."""
    max_gradient_norm: float = Field(0.0, ge=0)
    """Gradients are scaled down to this norm; 0 leaves them alone."""


class DqnSettings(DeepSettings):
    target_period: Count = Field(ge=1)
    """Updates between copies to the target network."""
    final_epsilon: float = Field(ge=0, le=1)
    """The floor of the chance of a random action, which starts at 1."""
    exploration_steps: Count = Field(ge=1)
    """Steps after `learning_starts` over which that chance falls."""


class ActorCriticSettings(DeepSettings):
    actor: Literal["deterministic", "gaussian"] = "deterministic"
    """A Gaussian actor learns its own exploration noise, and its greedy action is its mean."""
    temperature: float = Field(0.01, gt=0, le=1e9)
    """A Gaussian actor's first weight on its entropy, against scaled rewards. It is then tuned."""
    target_entropy: float = Field(-1.0, ge=-5, le=0.69)
    """The entropy, for each control, that the temperature is tuned to keep."""
    actor_learning_rate: float = Field(3e-4, gt=0)
    """First learning rate of the actor."""
    saturation_penalty: float = Field(0.0, ge=0, le=1e9)
    """Weight in the actor's loss of how far its outputs reach into the flat ends of tanh, where they would stick."""
    wary_actor: bool = False
    """The actor climbs its critics with the targets' smoothing noise added, so it keeps clear of cliffs."""
    imitation: float = Field(0.0, ge=0, le=1e3)
    """How strongly the actor is drawn to stored actions that the critics prefer to its own."""
    action_gain: float = Field(1.0, ge=1e-3, le=1e3)
    """Factor on actions where they enter the critics, so that many observations do not drown them."""
    polyak: float = Field(0.005, gt=0, le=1)
    """How far the target networks move at each actor update."""
    policy_delay: Whole = Field(2, ge=1, le=1000)
    """Critic updates for each actor update."""
    target_actor: bool
    """Take target actions from a slow copy of the actor rather than from the actor."""
    target_noise: float = Field(0.2, ge=0)
    """First deviation of the smoothing noise on target actions. Noises count in half-ranges of the action."""
    final_target_noise: float = Field(ge=0)
    """Its deviation at `schedule_steps`. While there is noise, values are those of a noisy policy."""
    target_noise_clip: float = Field(0.5, ge=0)
    """Bound of that noise."""
    noise: float = Field(ge=0)
    """First deviation of the exploration noise, unless a Gaussian actor sets its own."""
    final_noise: float = Field(ge=0)
    """Its deviation at `schedule_steps`."""
