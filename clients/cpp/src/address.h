// Addresses, as clients dial them.
#pragma once

#include <string>

namespace agentd {

struct Address {
  // Takes HOST:PORT, tls://HOST:PORT or unix:PATH.
  explicit Address(const std::string& text);

  // In gRPC's own notation.
  std::string target;
  bool tls = false;
  bool is_local = true;
};

}  // namespace agentd
