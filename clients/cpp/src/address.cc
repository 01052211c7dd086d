#include "address.h"

#include <algorithm>

#include "agentd/errors.h"

namespace agentd {
namespace {

bool strip(std::string& text, const std::string& prefix) {
  const bool found = text.rfind(prefix, 0) == 0;
  if (found) text.erase(0, prefix.size());
  return found;
}

bool is_number(const std::string& text, int most) {
  const bool digits = !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  return digits && text.size() <= 5 && std::stoi(text) <= most;
}

bool is_loopback(const std::string& host) {
  const bool dotted = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "[::1]" ||
         (dotted && host.rfind("127.", 0) == 0 && std::count(host.begin(), host.end(), '.') == 3);
}

}  // namespace

Address::Address(const std::string& text) : target(text) {
  if (std::string path = text; strip(path, "unix:") && !path.empty()) return;
  tls = strip(target, "tls://");
  if (!tls) strip(target, "grpc://");
  const auto colon = target.rfind(':');
  if (colon == 0 || colon == std::string::npos || target.find('/') != std::string::npos ||
      !is_number(target.substr(colon + 1), 65535)) {
    throw InvalidInput("'" + text + "' is not an address; write HOST:PORT, as in 127.0.0.1:50051, or unix:PATH");
  }
  is_local = is_loopback(target.substr(0, colon));
}

}  // namespace agentd
