// Lets the Python tests call the C++ client. Each line in is a JSON list of a command and its arguments, and each line
// out is its result or its error. clients/typescript/test/driver.ts takes the same commands.
#include <agentd/client.h>
#include <google/protobuf/util/json_util.h>

#include <iostream>
#include <sstream>

namespace v1 = agentd::v1;
using google::protobuf::Value;

const Value& field(const Value& object, const std::string& key) {
  const auto& fields = object.struct_value().fields();
  return fields.count(key) ? fields.at(key) : Value::default_instance();
}

template <class Convert>
auto each(const Value& list, Convert convert) {
  std::vector<decltype(convert(list))> items;
  for (const Value& item : list.list_value().values()) items.push_back(convert(item));
  return items;
}

// JSON has no NaN, so a number may come as a string.
double number(const Value& value) {
  return value.has_string_value() ? std::stod(value.string_value()) : value.number_value();
}

template <class T>
std::vector<T> list(const Value& value) {
  return each(value, [](const Value& item) { return static_cast<T>(number(item)); });
}

agentd::Numbers numbers(const Value& value) {
  if (value.has_list_value()) return list<double>(value);
  if (field(value, "float32").has_list_value()) return list<float>(field(value, "float32"));
  if (field(value, "uint8").has_list_value()) return list<std::uint8_t>(field(value, "uint8"));
  return static_cast<int>(number(value));
}

agentd::Observation observation(const Value& value) {
  if (!field(value, "parts").has_struct_value()) return numbers(value);
  agentd::Parts parts;
  for (const auto& part : field(value, "parts").struct_value().fields())
    parts.emplace(part.first, numbers(part.second));
  return parts;
}

template <class T>
std::map<std::string, std::vector<T>> by_path(const Value& value) {
  std::map<std::string, std::vector<T>> parts;
  for (const auto& part : value.struct_value().fields()) parts[part.first] = list<T>(part.second);
  return parts;
}

agentd::Row row(const Value& value) {
  agentd::Row row{static_cast<std::uint32_t>(number(field(value, "lane"))),
                  static_cast<v1::Event>(number(field(value, "event"))), observation(field(value, "observation")),
                  number(field(value, "reward")), list<bool>(field(value, "mask"))};
  if (field(value, "taken").has_list_value()) row.taken = list<double>(field(value, "taken"));
  return row;
}

v1::Space space(const std::string& name) {
  using namespace agentd;
  if (name == "nested") {
    return dict({{"turn", discrete(3, -1)},
                 {"arm", tuple({box({2, 2}), multi_binary({2})})},
                 {"pixels", box({2}, {0}, {255}, "uint8")}});
  }
  if (name == "mixed" || name == "many") {
    const Shape counts = name == "many" ? Shape(8, 5) : Shape{2, 3};
    return dict({{"turn", discrete(3, -1)},
                 {"arm", tuple({box({2}, {0}, {9}, "uint8"), multi_discrete(counts), multi_binary({2})})},
                 {"push", space("push")}});
  }
  if (name == "push") return box({2}, {0, -5}, {10, 1});
  return name == "buttons" ? multi_discrete({2, 3}) : discrete(3, -1);
}

agentd::Options options(const Value& value) {
  agentd::Options options{field(value, "token").string_value(), field(value, "ca").string_value(),
                          field(value, "certificate").string_value(), field(value, "key").string_value()};
  const auto set = [&](const char* key, std::chrono::milliseconds& time) {
    if (field(value, key).has_number_value()) time = std::chrono::milliseconds(std::int64_t(number(field(value, key))));
  };
  set("timeoutMs", options.timeout);
  set("patienceMs", options.patience);
  return options;
}

template <class T>
std::string json(const T& value) {
  std::ostringstream text;
  text.precision(17);
  if constexpr (std::is_arithmetic_v<T>) {
    text << value;
  } else {
    text << "[";
    for (const auto& item : value) text << (&item == value.data() ? "" : ",") << json(item);
    text << "]";
  }
  return text.str();
}

std::string to_json(const google::protobuf::Message& message) {
  std::string text;
  return google::protobuf::util::MessageToJsonString(message, &text).ok() ? text : "unprintable";
}

class Driver {
 public:
  std::string run(const google::protobuf::ListValue& line) {
    const auto at = [&](int index) -> const Value& {
      return index < line.values_size() ? line.values(index) : Value::default_instance();
    };
    const auto text = [&](int index) { return at(index).string_value(); };
    const std::string command = text(0);
    if (command == "act") return json(agent_->act(each(at(1), observation), each(at(2), list<bool>)));
    if (command == "values") return json(agent_->values(each(at(1), observation), each(at(2), list<double>)));
    if (command == "steps") return json(agent_->stats().steps());
    if (command == "seed") return '"' + json(agent_->spec().seed()) + '"';
    if (command == "save") return json(agent_->save(number(at(1))));
    if (command == "start") return json(stream_->start(observation(at(1)), list<bool>(at(2))));
    if (command == "exchange") return json(stream_->exchange(each(at(1), row)));
    if (command == "step") {
      const bool terminated = at(3).bool_value(), truncated = at(4).bool_value();
      return json(stream_->step(observation(at(1)), number(at(2)), terminated, truncated, list<bool>(at(5))));
    }
    if (command == "joinAction") return json(agent_->join_action(by_path<double>(at(1))));
    if (command == "joinMask") {
      const agentd::Mask mask = agent_->join_mask(by_path<bool>(at(1)));
      return json(std::vector<int>(mask.begin(), mask.end()));
    }
    if (command == "splitAction") {
      std::string members;
      for (const auto& [path, part] : agent_->split_action(list<double>(at(1)))) {
        members += (members.empty() ? "\"" : ",\"") + path + "\":" + json(part);
      }
      return "{" + members + "}";
    }
    if (command == "actOnCopies") {
      const auto actions = agent_->act(std::vector(static_cast<std::size_t>(number(at(2))), observation(at(1))));
      return "[" + json(actions.size()) + "," + json(actions.back()) + "]";
    }
    if (command == "connect") {
      host_.emplace(text(1), options(at(2)));
    } else if (command == "create") {
      agent_ = host_->create(text(1), {space(text(2)), space(text(3)), text(4), to_json(at(5)), std::stoull(text(6))});
    } else if (command == "agent") {
      agent_ = host_->agent(text(1));
    } else if (command == "publish") {
      v1::PublishRequest request;
      request.set_agent(text(1));
      host_->call<v1::PublishResponse>(request);
    } else if (command == "stream") {
      stream_ = agent_->stream(static_cast<v1::Mode>(number(at(1))), static_cast<std::uint32_t>(number(at(2))));
    } else if (command == "close") {
      stream_.reset();
    } else if (command == "repeatStep") {
      const auto same = list<double>(at(1));
      for (double left = number(at(2)); left > 0; --left) stream_->step(same, 0);
    } else {
      throw std::invalid_argument("unknown command " + command);
    }
    return "null";
  }

 private:
  std::optional<agentd::Host> host_;
  std::optional<agentd::Agent> agent_;
  std::optional<agentd::Stream> stream_;
};

// By the class that was thrown, not by its code.
std::string name_of(const agentd::AgentError& error) {
#define NAME(Class) \
  if (dynamic_cast<const agentd::Class*>(&error)) return #Class;
  NAME(EpisodeLost)
  NAME(InvalidInput) NAME(TimedOut) NAME(NotFound) NAME(AlreadyExists) NAME(NotAllowed) NAME(LimitExceeded)
      NAME(WrongState) NAME(Busy) NAME(Diverged) NAME(Unreachable) NAME(Damaged)
          NAME(Unauthenticated) return "AgentError";
}

int main() {
  Driver driver;
  for (std::string text; std::getline(std::cin, text);) {
    google::protobuf::ListValue line;
    if (!google::protobuf::util::JsonStringToMessage(text, &line).ok()) return 1;
    try {
      const std::string result = driver.run(line);
      std::cout << R"({"result": )" << result << "}" << std::endl;
    } catch (const agentd::AgentError& error) {
      google::protobuf::Struct reply;
      auto& fields = *reply.mutable_fields();
      fields["error"].set_string_value(name_of(error));
      fields["message"].set_string_value(error.what());
      fields["code"].set_number_value(error.code());
      const auto* lost = dynamic_cast<const agentd::EpisodeLost*>(&error);
      if (lost && lost->steps()) fields["steps"].set_number_value(*lost->steps());
      std::cout << to_json(reply) << std::endl;
    }
  }
}
