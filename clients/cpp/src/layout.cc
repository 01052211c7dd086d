#include "layout.h"

#include <functional>
#include <numeric>

#include "agentd/errors.h"

namespace agentd {

std::vector<Part> parts_of(const v1::Space& space, const std::string& path) {
  if (!space.has_dict() && !space.has_tuple()) {
    // A Discrete space reads as a Box with no sides.
    const auto& shape = space.has_multi_discrete() ? space.multi_discrete().shape()
                        : space.has_multi_binary() ? space.multi_binary().shape()
                                                   : space.box().shape();
    const std::size_t size = std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
    Shape counts(space.multi_discrete().counts().begin(), space.multi_discrete().counts().end());
    if (space.has_discrete()) counts.push_back(space.discrete().n());
    if (space.has_multi_binary()) counts.resize(size, 2);
    return {{path, Shape(shape.begin(), shape.end()), size, counts}};
  }
  std::vector<Part> parts;
  const auto& children = space.has_dict() ? space.dict().spaces() : space.tuple().spaces();
  for (int index = 0; index < children.size(); ++index) {
    const std::string key = space.has_dict() ? space.dict().keys(index) : std::to_string(index);
    for (Part& part : parts_of(children[index], path.empty() ? key : path + "/" + key)) {
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

Shape action_shape(const std::vector<Part>& parts) {
  if (parts[0].path.empty()) return parts[0].shape;
  std::int64_t size = 0;
  for (const Part& part : parts) size += part.size;
  return {size};
}

std::string within(const std::string& field, const Part& part) {
  return part.path.empty() ? field : field + "['" + part.path + "']";
}

std::string paths_of(const std::vector<Part>& parts) {
  std::string paths;
  for (const Part& part : parts) paths += (paths.empty() ? "" : ", ") + (part.path.empty() ? "''" : part.path);
  return paths;
}

void check_size(const std::string& field, std::size_t size, std::size_t expected) {
  if (size == expected) return;
  throw InvalidInput(field + " has " + std::to_string(size) + " numbers; expected " + std::to_string(expected));
}

}  // namespace agentd
