"""Which name someone probably meant."""

import difflib
from collections.abc import Collection

# Other libraries' names for settings, where the spelling gives no clue.
_ELSEWHERE = {
    "learning_rate": ("alpha", "step_size", "critic_lr", "q_lr"),
    "actor_learning_rate": ("policy_lr",),
    "gamma": ("discount", "discount_factor"),
    "hidden": ("net_arch", "layers", "units", "width"),
    "replay_size": ("buffer", "buffer_size", "capacity", "memory_size"),
    "learning_starts": ("warmup", "warmup_steps", "start_steps"),
    "target_period": ("target_update", "target_update_interval", "target_network_frequency"),
    "updates_per_step": ("train_freq", "gradient_steps", "utd", "replay_ratio"),
    "final_epsilon": ("eps", "epsilon", "exploration_final_eps"),
    "members": ("n_critics", "ensemble_size"),
}


def nearest(word: str, names: Collection[str]) -> str:
    """By another library's name for it, or else by an abbreviation, or else by spelling."""
    word = word[:64].lower()
    synonyms = [name for name in names if word in _ELSEWHERE.get(name, ())]
    abbreviated = [name for name in names if _abbreviates(word.replace("_", ""), name.split("_"))]
    return difflib.get_close_matches(word, synonyms or abbreviated or names, n=1, cutoff=0)[0]


def _abbreviates(letters: str, words: list[str]) -> bool:
    """Whether `letters` joins the starts of the first words, as `lr` and `batch` do."""
    if not (letters and words):
        return not letters
    ends = range(1, len(letters) + 1)
    return any(words[0].startswith(letters[:end]) and _abbreviates(letters[end:], words[1:]) for end in ends)
