#include "agentd/errors.h"

namespace agentd {
namespace {

template <class... Errors>
void throw_matching(int code, const std::string& message) {
  ((code == Errors::kCode ? throw Errors(message) : void()), ...);
}

}  // namespace

void throw_status(int code, const std::string& message) {
  throw_matching<InvalidInput, TimedOut, NotFound, AlreadyExists, NotAllowed, LimitExceeded, WrongState, Busy, Diverged,
                 Unreachable, Damaged, Unauthenticated>(code, message);
  throw AgentError(code, message);
}

}  // namespace agentd
