// Gymnasium's spaces, as the wire describes them.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "agentd/v1/agentd.pb.h"

namespace agentd {

using Shape = std::vector<std::int64_t>;

// A bound has one element for all, or one each. Empty means unbounded.
v1::Space box(const Shape& shape, const std::vector<double>& low = {}, const std::vector<double>& high = {},
              const std::string& dtype = "float32");
// The integers from `start` to `start + n - 1`.
v1::Space discrete(std::int64_t n, std::int64_t start = 0);
v1::Space multi_discrete(const std::vector<std::int64_t>& counts);
v1::Space multi_binary(const Shape& shape);
v1::Space dict(const std::vector<std::pair<std::string, v1::Space>>& spaces);
v1::Space tuple(const std::vector<v1::Space>& spaces);

}  // namespace agentd
