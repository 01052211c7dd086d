// Actions and masks to and from their parts.
#include <algorithm>
#include <numeric>

#include "agentd/errors.h"
#include "agentd/host.h"
#include "layout.h"

namespace agentd {
namespace {

// Past these, a mask has each dimension's flags in turn, and not a flag for each combination.
constexpr std::size_t kDimensions = 32;
constexpr double kCombinations = 65536;

Mask combine(const std::vector<Mask>& dimensions) {
  double combinations = 1;
  for (const Mask& flags : dimensions) combinations *= flags.size();
  Mask mask;
  if (dimensions.size() > kDimensions || combinations > kCombinations) {
    for (const Mask& flags : dimensions) mask.insert(mask.end(), flags.begin(), flags.end());
    return mask;
  }
  mask.push_back(true);
  for (const Mask& flags : dimensions) {
    Mask longer;
    for (const bool before : mask) {
      for (const bool flag : flags) longer.push_back(before && flag);
    }
    mask = std::move(longer);
  }
  return mask;
}

}  // namespace

ActionParts Agent::split_action(const Action& action) const {
  const std::vector<Part> layout = parts_of(spec().action_space());
  std::size_t size = 0;
  for (const Part& part : layout) size += part.size;
  check_size("action", action.size(), size);
  ActionParts parts;
  auto first = action.begin();
  for (const Part& part : layout) {
    parts[part.path].assign(first, first + part.size);
    first += part.size;
  }
  return parts;
}

Action Agent::join_action(const ActionParts& parts) const {
  const std::vector<Part> layout = parts_of(spec().action_space());
  Action action;
  for (const Part& part : layout) {
    const auto given = parts.find(part.path);
    if (given == parts.end() || parts.size() != layout.size()) {
      throw InvalidInput("action must have the parts " + paths_of(layout));
    }
    check_size(within("action", part), given->second.size(), part.size);
    action.insert(action.end(), given->second.begin(), given->second.end());
  }
  return action;
}

Mask Agent::join_mask(const MaskParts& parts) const {
  std::vector<Part> layout = parts_of(spec().action_space());
  const auto is_box = [](const Part& part) { return part.counts.empty(); };
  layout.erase(std::remove_if(layout.begin(), layout.end(), is_box), layout.end());
  if (layout.empty()) throw InvalidInput("an action mask needs discrete actions");
  std::vector<Mask> dimensions;
  std::size_t used = 0;
  for (const Part& part : layout) {
    const std::size_t size = std::accumulate(part.counts.begin(), part.counts.end(), std::int64_t{0});
    const auto given = parts.find(part.path);
    used += given != parts.end();
    const Mask flags = given == parts.end() || given->second.empty() ? Mask(size, true) : given->second;
    check_size(within("action mask", part), flags.size(), size);
    auto first = flags.begin();
    for (const std::int64_t count : part.counts) {
      dimensions.emplace_back(first, first + count);
      first += count;
    }
  }
  if (used < parts.size()) throw InvalidInput("action mask may have only the parts " + paths_of(layout));
  return combine(dimensions);
}

}  // namespace agentd
