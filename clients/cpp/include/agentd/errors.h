// Every way that a call can fail. docs/protocol.md gives the causes.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace agentd {

// The base of every failure. On its own, it is a fault inside the daemon.
class AgentError : public std::runtime_error {
 public:
  AgentError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  // The gRPC status code.
  int code() const noexcept { return code_; }

 private:
  int code_;
};

template <int Code>
class StatusError : public AgentError {
 public:
  static constexpr int kCode = Code;
  explicit StatusError(const std::string& message) : AgentError(Code, message) {}
};

// Numbers stand for grpc::StatusCode, which keeps gRPC's headers out of the user's build.
struct InvalidInput : StatusError<3> {
  using StatusError::StatusError;
};
struct TimedOut : StatusError<4> {
  using StatusError::StatusError;
};
struct NotFound : StatusError<5> {
  using StatusError::StatusError;
};
struct AlreadyExists : StatusError<6> {
  using StatusError::StatusError;
};
struct NotAllowed : StatusError<7> {
  using StatusError::StatusError;
};
struct LimitExceeded : StatusError<8> {
  using StatusError::StatusError;
};
struct WrongState : StatusError<9> {
  using StatusError::StatusError;
};
struct Busy : StatusError<10> {
  using StatusError::StatusError;
};
struct Diverged : StatusError<11> {
  using StatusError::StatusError;
};
struct Unreachable : StatusError<14> {
  using StatusError::StatusError;
};
struct Damaged : StatusError<15> {
  using StatusError::StatusError;
};
struct Unauthenticated : StatusError<16> {
  using StatusError::StatusError;
};

// The connection or the daemon went away in mid-episode. The next `start` reconnects.
class EpisodeLost : public Unreachable {
 public:
  explicit EpisodeLost(const std::string& message, std::optional<std::uint64_t> steps = {})
      : Unreachable(message), steps_(steps) {}
  // The step count at which the agent now stands, unless the daemon is still away.
  std::optional<std::uint64_t> steps() const noexcept { return steps_; }

 private:
  std::optional<std::uint64_t> steps_;
};

// Throws the error that belongs to a gRPC status code.
[[noreturn]] void throw_status(int code, const std::string& message);

}  // namespace agentd
