// Observations, actions and masks, as a simulator holds them.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace agentd {

// A copy of one number or of a contiguous array, in row-major order. It travels in its own element type.
class Numbers {
 public:
  template <class T>
  Numbers(const T* data, std::size_t size)
      : dtype_(dtype_of<T>()), bytes_(reinterpret_cast<const char*>(data), size * sizeof(T)), size_(size) {}
  template <class Array, class = std::enable_if_t<std::is_arithmetic_v<
                             std::remove_pointer_t<decltype(std::data(std::declval<const Array&>()))>>>>
  Numbers(const Array& array) : Numbers(std::data(array), std::size(array)) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Numbers(T number) : Numbers(&number, 1) {}

  const std::string& dtype() const { return dtype_; }
  const std::string& bytes() const { return bytes_; }
  std::size_t size() const { return size_; }

 private:
  template <class T>
  static std::string dtype_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "elements are bools, integers, floats or doubles");
    if (std::is_same_v<T, bool>) return "bool";
    const char* kind = std::is_floating_point_v<T> ? "float" : std::is_signed_v<T> ? "int" : "uint";
    return kind + std::to_string(8 * sizeof(T));
  }

  std::string dtype_, bytes_;
  std::size_t size_;
};

// The parts of a Dict or Tuple observation by their paths, such as "arm/joints" or "0".
using Parts = std::map<std::string, Numbers>;

// Made from Parts, from a list such as {0.5, -1.0}, or from anything that makes Numbers.
struct Observation {
  Observation(Parts parts) : parts(std::move(parts)) {}
  Observation(std::initializer_list<double> list) : Observation(Numbers(list)) {}
  template <class T, class = std::enable_if_t<std::is_constructible_v<Numbers, const T&>>>
  Observation(const T& numbers) {
    parts.emplace("", numbers);
  }

  Parts parts;
};

// An action's elements in row-major order. A Discrete action has one, and a Dict or Tuple has each part's in turn.
using Action = std::vector<double>;

// The parts of a Dict or Tuple action by their paths.
using ActionParts = std::map<std::string, Action>;

// True for each legal action. Empty allows all.
using Mask = std::vector<bool>;

// By path, a flag for each value of each of a part's dimensions in turn. A part that is left out allows all.
using MaskParts = std::map<std::string, Mask>;

}  // namespace agentd
