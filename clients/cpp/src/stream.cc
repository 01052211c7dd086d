#include "agentd/stream.h"

#include <algorithm>
#include <thread>

#include "agentd/errors.h"
#include "connection.h"
#include "tensors.h"

namespace agentd {

// Reopens the call after a loss, but never sends a learned step twice.
class Stream::State {
 public:
  State(std::shared_ptr<const Connection> connection, v1::Open open) : connection_(std::move(connection)) {
    *opening_.mutable_open() = std::move(open);
    connect();
  }

  std::vector<Action> exchange(const std::vector<Row>& rows) {
    const auto is_start = [](const Row& row) { return row.event == v1::EVENT_START; };
    const bool only_starts = std::all_of(rows.begin(), rows.end(), is_start);
    if (!call_) {
      if (!only_starts) throw EpisodeLost("this episode was lost with the connection; call start");
      connect();
    }
    try {
      return send(rows);
    } catch (const TimedOut& error) {
      throw TimedOut(std::string(error.what()) + "; the episode is lost, and the next start reconnects");
    } catch (const Unreachable& error) {
      if (!only_starts || rows.size() < opening_.open().lanes()) throw lost(error);
      // No episode goes on, so nothing was lost.
      connect();
      return send(rows);
    }
  }

 private:
  // Opening changes nothing, so it is tried again: a load balancer may first pick a dead replica.
  void connect() {
    const auto deadline = Clock::now() + connection_->patience;
    sequence_ = 0;
    while (!call_) {
      connection_->wait();
      try {
        call_.emplace(*connection_);
        info_ = round_trip(opening_).opened().info();
      } catch (const Unreachable&) {
        if (Clock::now() > deadline) throw;
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    }
  }

  std::vector<Action> send(const std::vector<Row>& rows) {
    const auto response = round_trip(encode(rows));
    if (response.has_refusal()) throw_status(response.refusal().code(), response.refusal().message());
    ++sequence_;
    return decode_rows(response.actions().actions());
  }

  v1::InteractRequest encode(const std::vector<Row>& rows) const {
    v1::InteractRequest request;
    v1::Step& step = *request.mutable_step();
    step.set_sequence(sequence_ + 1);
    std::vector<const Observation*> observations;
    std::vector<Mask> masks;
    std::vector<Action> taken;
    for (const Row& row : rows) {
      step.add_lanes(row.lane);
      step.add_events(row.event);
      step.add_rewards(row.reward);
      observations.push_back(&row.observation);
      masks.push_back(row.mask);
      if (row.taken) taken.push_back(*row.taken);
    }
    *step.mutable_observations() = encode_observations(info_.spec().observation_space(), observations);
    if (restricts(masks)) *step.mutable_masks() = encode_masks(masks);
    if (!taken.empty()) *step.mutable_taken_actions() = encode_actions(info_.spec().action_space(), taken);
    return request;
  }

  v1::InteractResponse round_trip(const v1::InteractRequest& request) {
    try {
      return call_->round_trip(request);
    } catch (const AgentError&) {
      call_.reset();
      throw;
    }
  }

  EpisodeLost lost(const Unreachable& cause) const {
    const std::string summary = std::string("episode lost: ") + cause.what() + "; ";
    v1::GetStatsRequest request;
    request.set_agent(info_.name());
    try {
      // Not `read`, whose first try at a daemon that hangs would outlast the patience.
      v1::GetStatsResponse response;
      connection_->write(request, response);
      const auto steps = response.stats().steps();
      return EpisodeLost(summary + info_.name() + " now stands at step " + std::to_string(steps), steps);
    } catch (const AgentError&) {
      return EpisodeLost(summary + "once the daemon is back, " + info_.name() + " resumes from its last save");
    }
  }

  std::shared_ptr<const Connection> connection_;
  v1::InteractRequest opening_;
  v1::AgentInfo info_;
  std::optional<Call> call_;
  std::uint64_t sequence_ = 0;
};

Stream::Stream(std::shared_ptr<const Connection> connection, v1::Open open)
    : state_(std::make_unique<State>(std::move(connection), std::move(open))) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

namespace {

Action exchange_one(Stream& stream, Row row) {
  auto actions = stream.exchange({std::move(row)});
  return actions.empty() ? Action() : std::move(actions.front());
}

}  // namespace

Action Stream::start(Observation observation, Mask mask) {
  return exchange_one(*this, {0, v1::EVENT_START, std::move(observation), 0, std::move(mask)});
}

Action Stream::step(Observation observation, double reward, bool terminated, bool truncated, Mask mask) {
  const auto event = terminated ? v1::EVENT_TERMINATED : truncated ? v1::EVENT_TRUNCATED : v1::EVENT_STEP;
  return exchange_one(*this, {0, event, std::move(observation), reward, std::move(mask)});
}

std::vector<Action> Stream::exchange(const std::vector<Row>& rows) {
  if (!state_) throw WrongState("the stream was moved from");
  return state_->exchange(rows);
}

}  // namespace agentd
