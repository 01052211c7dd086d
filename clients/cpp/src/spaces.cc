#include "agentd/spaces.h"

namespace agentd {

v1::Space box(const Shape& shape, const std::vector<double>& low, const std::vector<double>& high,
              const std::string& dtype) {
  v1::Space space;
  auto& box = *space.mutable_box();
  box.mutable_shape()->Add(shape.begin(), shape.end());
  box.set_dtype(dtype);
  if (!low.empty()) box.mutable_low()->mutable_values()->Add(low.begin(), low.end());
  if (!high.empty()) box.mutable_high()->mutable_values()->Add(high.begin(), high.end());
  return space;
}

v1::Space discrete(std::int64_t n, std::int64_t start) {
  v1::Space space;
  space.mutable_discrete()->set_n(n);
  space.mutable_discrete()->set_start(start);
  return space;
}

v1::Space multi_discrete(const std::vector<std::int64_t>& counts) {
  v1::Space space;
  space.mutable_multi_discrete()->mutable_counts()->Add(counts.begin(), counts.end());
  return space;
}

v1::Space multi_binary(const Shape& shape) {
  v1::Space space;
  space.mutable_multi_binary()->mutable_shape()->Add(shape.begin(), shape.end());
  return space;
}

v1::Space dict(const std::vector<std::pair<std::string, v1::Space>>& spaces) {
  v1::Space space;
  for (const auto& [key, child] : spaces) {
    space.mutable_dict()->add_keys(key);
    *space.mutable_dict()->add_spaces() = child;
  }
  return space;
}

v1::Space tuple(const std::vector<v1::Space>& spaces) {
  v1::Space space;
  space.mutable_tuple()->mutable_spaces()->Add(spaces.begin(), spaces.end());
  return space;
}

}  // namespace agentd
