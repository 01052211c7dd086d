// A daemon and its agents. Both are cheap to copy and safe to share between threads.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agentd/numbers.h"
#include "agentd/stream.h"
#include "agentd/v1/agentd.pb.h"

namespace agentd {

// An empty string falls back on its variable, such as AGENTD_TOKEN.
struct Options {
  std::string token;
  // PEM files: the authority that signed the daemon's certificate, and this client's identity for mutual TLS.
  std::string ca, certificate, key;
  // Lets a token leave this machine without TLS, as does AGENTD_INSECURE=1.
  bool insecure = false;
  // The time in which each call and each step must be answered.
  std::chrono::milliseconds timeout = std::chrono::seconds(120);
  // How long a daemon that is starting or restarting is awaited.
  std::chrono::milliseconds patience = std::chrono::seconds(10);
};

struct Spec {
  v1::Space observation_space, action_space;
  // Empty picks the adaptive algorithm that suits the spaces.
  std::string algorithm = {};
  // A JSON object, such as {"gamma": 0.9, "hidden": [64, 64]}.
  std::string settings = "{}";
  std::uint64_t seed = 0;
  std::string recipe = "tuned";
};

// A handle on NAME, NAME@latest, NAME@best or NAME@3.
class Agent {
 public:
  const v1::AgentSpec& spec() const { return *spec_; }
  v1::Stats stats() const;
  // Greedy actions for a batch. Changes nothing.
  std::vector<Action> act(const std::vector<Observation>& observations, const std::vector<Mask>& masks = {}) const;
  // The agent's own Q estimates for a batch, in reward units.
  std::vector<double> values(const std::vector<Observation>& observations, const std::vector<Action>& actions) const;
  // A Dict or Tuple action to and from its parts.
  ActionParts split_action(const Action& action) const;
  Action join_action(const ActionParts& parts) const;
  // The mask that allows what every part's flags allow. The path of a whole MultiDiscrete or MultiBinary is "".
  Mask join_mask(const MaskParts& parts) const;
  // Episodes on `lanes` environments. Only MODE_LEARN and MODE_UPLOAD change the agent.
  Stream stream(v1::Mode mode = v1::MODE_EVALUATE, std::uint32_t lanes = 1) const;
  // Returns the new version's number once it is durable. `score` competes for NAME@best.
  std::uint64_t save(std::optional<double> score = {}) const;

 private:
  friend class Host;
  Agent(std::shared_ptr<const Connection> connection, std::string reference, const v1::AgentInfo& info);

  std::shared_ptr<const Connection> connection_;
  std::string reference_;
  std::shared_ptr<const v1::AgentSpec> spec_;
};

// The connection closes with the last host, agent or stream that uses it.
class Host {
 public:
  // Connects to HOST:PORT, tls://HOST:PORT or unix:PATH; by default, to AGENTD_SERVER or 127.0.0.1:50051.
  explicit Host(const std::string& address = {}, const Options& options = {});

  // Makes and stores a learner.
  Agent create(const std::string& name, const Spec& spec) const;
  Agent agent(const std::string& reference) const;
  // Any unary call of the service, chosen by its messages: call<v1::PublishResponse>(publish_request).
  template <class Response>
  Response call(const google::protobuf::Message& request) const {
    Response response;
    call(request, response);
    return response;
  }

 private:
  void call(const google::protobuf::Message& request, google::protobuf::Message& response) const;

  std::shared_ptr<const Connection> connection_;
};

}  // namespace agentd
