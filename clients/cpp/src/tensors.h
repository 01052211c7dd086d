// Rows of numbers to and from the wire's tensors. The daemon checks their values.
#pragma once

#include <vector>

#include "agentd/numbers.h"
#include "agentd/v1/agentd.pb.h"

namespace agentd {

using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

Tensors encode_observations(const v1::Space& space, const std::vector<const Observation*>& rows);
v1::Tensor encode_actions(const v1::Space& space, const std::vector<Action>& rows);
bool restricts(const std::vector<Mask>& rows);
// Only for rows of which one `restricts`.
v1::Tensor encode_masks(const std::vector<Mask>& rows);

std::vector<double> decode_elements(const v1::Tensor& tensor);
std::vector<Action> decode_rows(const v1::Tensor& tensor);

}  // namespace agentd
