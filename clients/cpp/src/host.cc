#include "agentd/host.h"

#include <google/protobuf/util/json_util.h>

#include "agentd/errors.h"
#include "connection.h"
#include "tensors.h"

namespace agentd {
namespace {

Tensors encode_batch(const v1::AgentSpec& spec, const std::vector<Observation>& observations) {
  std::vector<const Observation*> rows;
  for (const Observation& observation : observations) rows.push_back(&observation);
  return encode_observations(spec.observation_space(), rows);
}

}  // namespace

Agent::Agent(std::shared_ptr<const Connection> connection, std::string reference, const v1::AgentInfo& info)
    : connection_(std::move(connection)),
      reference_(std::move(reference)),
      spec_(std::make_shared<v1::AgentSpec>(info.spec())) {}

v1::Stats Agent::stats() const {
  v1::GetStatsRequest request;
  request.set_agent(reference_);
  return connection_->read<v1::GetStatsResponse>(request).stats();
}

std::vector<Action> Agent::act(const std::vector<Observation>& observations, const std::vector<Mask>& masks) const {
  v1::ActRequest request;
  request.set_agent(reference_);
  *request.mutable_observations() = encode_batch(spec(), observations);
  if (restricts(masks)) *request.mutable_masks() = encode_masks(masks);
  return decode_rows(connection_->read<v1::ActResponse>(request).actions());
}

std::vector<double> Agent::values(const std::vector<Observation>& observations,
                                  const std::vector<Action>& actions) const {
  v1::ValuesRequest request;
  request.set_agent(reference_);
  *request.mutable_observations() = encode_batch(spec(), observations);
  *request.mutable_actions() = encode_actions(spec().action_space(), actions);
  return decode_elements(connection_->read<v1::ValuesResponse>(request).values());
}

Stream Agent::stream(v1::Mode mode, std::uint32_t lanes) const {
  v1::Open open;
  open.set_agent(reference_);
  open.set_mode(mode);
  open.set_lanes(lanes);
  return {connection_, std::move(open)};
}

std::uint64_t Agent::save(std::optional<double> score) const {
  v1::SaveRequest request;
  request.set_name(reference_);
  if (score) request.set_score(*score);
  v1::SaveResponse response;
  connection_->write(request, response);
  return response.version();
}

Host::Host(const std::string& address, const Options& options)
    : connection_(std::make_shared<Connection>(address, options)) {}

Agent Host::create(const std::string& name, const Spec& spec) const {
  v1::CreateAgentRequest request;
  request.set_name(name);
  v1::AgentSpec& message = *request.mutable_spec();
  *message.mutable_observation_space() = spec.observation_space;
  *message.mutable_action_space() = spec.action_space;
  message.set_algorithm(spec.algorithm);
  message.set_seed(spec.seed);
  message.set_recipe(spec.recipe);
  const auto parsed = google::protobuf::util::JsonStringToMessage(spec.settings, message.mutable_settings());
  if (!parsed.ok()) throw InvalidInput("settings must be a JSON object: " + std::string(parsed.message()));
  return {connection_, name, call<v1::CreateAgentResponse>(request).info()};
}

Agent Host::agent(const std::string& reference) const {
  v1::GetAgentRequest request;
  request.set_agent(reference);
  return {connection_, reference, connection_->read<v1::GetAgentResponse>(request).info()};
}

void Host::call(const Message& request, Message& response) const { connection_->write(request, response); }

}  // namespace agentd
