// Episodes, at one round trip a step.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "agentd/numbers.h"
#include "agentd/v1/agentd.pb.h"

namespace agentd {

class Connection;

// What happened in one environment.
struct Row {
  std::uint32_t lane;
  v1::Event event;
  Observation observation;
  double reward = 0;
  Mask mask = {};
  // The action that really led here. Give it in all rows of an exchange, or in none.
  std::optional<Action> taken = {};
};

// Use a stream from one thread at a time. Destroying it abandons its episodes: their steps stay learned, and none
// becomes terminal.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // Begins an episode on lane 0, abandoning any running one, and returns its first action.
  Action start(Observation observation, Mask mask = {});
  // Returns the next action, which is empty once the episode has ended.
  Action step(Observation observation, double reward, bool terminated = false, bool truncated = false, Mask mask = {});
  // Steps any lanes together, and returns an action for each START or STEP row.
  std::vector<Action> exchange(const std::vector<Row>& rows);

 private:
  friend class Agent;
  class State;
  Stream(std::shared_ptr<const Connection> connection, v1::Open open);

  std::unique_ptr<State> state_;
};

}  // namespace agentd
