// The parts of a space.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "agentd/spaces.h"

namespace agentd {

struct Part {
  std::string path;
  Shape shape;
  std::size_t size;
  // How many values each element can take. Empty for a Box.
  Shape counts;
};

// In the space's own order.
std::vector<Part> parts_of(const v1::Space& space, const std::string& path = {});
// A Dict or Tuple action is one flat row.
Shape action_shape(const std::vector<Part>& parts);

// For messages: `field['path']`, and a list of paths.
std::string within(const std::string& field, const Part& part);
std::string paths_of(const std::vector<Part>& parts);
void check_size(const std::string& field, std::size_t size, std::size_t expected);

}  // namespace agentd
