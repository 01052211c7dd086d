#include "tensors.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "agentd/errors.h"
#include "layout.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tensors are copied as they lie in memory, which needs a little-endian machine"
#endif

namespace agentd {
namespace {

constexpr std::size_t kBatchBytes = 64 << 20;

template <class GetRow>
v1::Tensor stack(const std::string& field, const Shape& shape, std::size_t rows, GetRow get_row) {
  const std::size_t size = std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
  v1::Tensor tensor;
  tensor.set_dtype("float64");
  tensor.add_shape(rows);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  for (std::size_t index = 0; index < rows; ++index) {
    const Numbers& row = get_row(index);
    check_size(field, row.size(), size);
    if (index == 0) tensor.set_dtype(row.dtype());
    if (row.dtype() != tensor.dtype()) {
      throw InvalidInput(field + " is " + tensor.dtype() + " in one row and " + row.dtype() + " in another");
    }
    tensor.mutable_data()->append(row.bytes());
  }
  return tensor;
}

void check_parts(const std::vector<Part>& layout, const Parts& parts) {
  const auto is_given = [&](const Part& part) { return parts.count(part.path); };
  if (layout.size() == parts.size() && std::all_of(layout.begin(), layout.end(), is_given)) return;
  if (layout[0].path.empty()) throw InvalidInput("observation must be numbers, not named parts");
  throw InvalidInput("observation must have the parts " + paths_of(layout));
}

template <class T>
std::vector<double> widen(const std::string& bytes) {
  std::vector<double> elements(bytes.size() / sizeof(T));
  for (std::size_t index = 0; index < elements.size(); ++index) {
    T element;
    std::memcpy(&element, bytes.data() + index * sizeof(T), sizeof(T));
    elements[index] = static_cast<double>(element);
  }
  return elements;
}

}  // namespace

Tensors encode_observations(const v1::Space& space, const std::vector<const Observation*>& rows) {
  const std::vector<Part> layout = parts_of(space);
  for (const Observation* row : rows) check_parts(layout, row->parts);
  Tensors tensors;
  std::size_t bytes = 0;
  for (const Part& part : layout) {
    v1::Tensor& tensor = *tensors.Add();
    tensor = stack(within("observation", part), part.shape, rows.size(),
                   [&](std::size_t index) -> const Numbers& { return rows[index]->parts.at(part.path); });
    tensor.set_name(part.path);
    bytes += tensor.data().size();
  }
  // gRPC would refuse it too, but by ending the stream.
  if (bytes > kBatchBytes) throw LimitExceeded("a batch may take at most 64 MiB; send smaller ones");
  return tensors;
}

v1::Tensor encode_actions(const v1::Space& space, const std::vector<Action>& rows) {
  const Shape shape = action_shape(parts_of(space));
  return stack("action", shape, rows.size(), [&](std::size_t index) { return Numbers(rows[index]); });
}

bool restricts(const std::vector<Mask>& rows) {
  return std::any_of(rows.begin(), rows.end(), [](const Mask& mask) { return !mask.empty(); });
}

v1::Tensor encode_masks(const std::vector<Mask>& rows) {
  using Flags = std::vector<std::uint8_t>;
  std::size_t choices = 0;
  for (const Mask& mask : rows) choices = std::max(choices, mask.size());
  return stack("action mask", {static_cast<std::int64_t>(choices)}, rows.size(), [&](std::size_t index) {
    return Numbers(rows[index].empty() ? Flags(choices, 1) : Flags(rows[index].begin(), rows[index].end()));
  });
}

std::vector<double> decode_elements(const v1::Tensor& tensor) {
  static const std::map<std::string, std::vector<double> (*)(const std::string&)> readers = {
      {"float32", widen<float>},        {"float64", widen<double>},       {"bool", widen<std::uint8_t>},
      {"int8", widen<std::int8_t>},     {"int16", widen<std::int16_t>},   {"int32", widen<std::int32_t>},
      {"int64", widen<std::int64_t>},   {"uint8", widen<std::uint8_t>},   {"uint16", widen<std::uint16_t>},
      {"uint32", widen<std::uint32_t>}, {"uint64", widen<std::uint64_t>},
  };
  const auto reader = readers.find(tensor.dtype());
  if (reader == readers.end()) throw InvalidInput("this client cannot read " + tensor.dtype() + " actions");
  return reader->second(tensor.data());
}

std::vector<Action> decode_rows(const v1::Tensor& tensor) {
  const std::vector<double> elements = decode_elements(tensor);
  std::vector<Action> rows;
  for (auto first = elements.begin(); first != elements.end(); first += rows.back().size()) {
    rows.emplace_back(first, first + elements.size() / tensor.shape(0));
  }
  return rows;
}

}  // namespace agentd
