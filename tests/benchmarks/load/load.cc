// Steps many evaluation streams flat out from one thread, and prints the rate and the latencies as JSON.
// Replies are not parsed, so a server that echoes each request will do in place of a daemon.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>

#include "agentd/v1/agentd.pb.h"

namespace v1 = agentd::v1;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr char kUsage[] = "usage: load ADDRESS AGENT OBSERVATION_SIZE STREAMS ROWS SECONDS";
constexpr int kEpisodeSteps = 1000;
constexpr Seconds kWarmUp(0.25), kGrace(60);

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

// One stream, with one request under way.
class Player {
 public:
  Player(const std::string& address, grpc::CompletionQueue& queue, const v1::InteractRequest& open,
         const v1::InteractRequest& step)
      : step_(step) {
    // A connection each, as separate simulators would have.
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetMaxReceiveMessageSize(-1);
    grpc::GenericStub stub(grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
    context_.set_initial_metadata_corked(true);
    stream_ = stub.PrepareCall(&context_, "/agentd.v1.AgentService/Interact", &queue);
    stream_->StartCall(this);
    send(open);
  }

  // Takes in one finished operation, and returns whether it completed the round trip.
  bool advance(bool ok) {
    if (ended_)
      fail("a stream ended with status " + std::to_string(status_.error_code()) + ": " + status_.error_message());
    broken_ = broken_ || !ok;
    if (--pending_ > 0) return false;
    if (broken_) {
      ended_ = true;
      stream_->Finish(&status_, this);
      return false;
    }
    check_reply();
    return true;
  }

  void send_step() {
    v1::Step& step = *step_.mutable_step();
    const auto event = step.sequence() % kEpisodeSteps ? v1::EVENT_STEP : v1::EVENT_START;
    std::fill(step.mutable_events()->begin(), step.mutable_events()->end(), event);
    step.set_sequence(step.sequence() + 1);
    send(step_);
  }

  Clock::time_point sent;

 private:
  void send(const v1::InteractRequest& request) {
    const grpc::Slice bytes(request.SerializeAsString());
    sent = Clock::now();
    pending_ = 2;
    stream_->Write(grpc::ByteBuffer(&bytes, 1), this);
    stream_->Read(&reply_, this);
  }

  // A reply's first byte names its field, above three bits of wire type.
  void check_reply() const {
    grpc::Slice bytes;
    if (!reply_.DumpToSingleSlice(&bytes).ok() || bytes.size() == 0) fail("a reply is empty");
    if (*bytes.begin() >> 3 != v1::InteractResponse::kRefusalFieldNumber) return;
    v1::InteractResponse response;
    response.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()));
    fail("a step was refused: " + response.refusal().message());
  }

  v1::InteractRequest step_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer reply_;
  grpc::Status status_;
  int pending_ = 0;
  bool broken_ = false, ended_ = false;
};

v1::InteractRequest random_step(int rows, int size) {
  std::mt19937 random;
  std::vector<float> numbers(static_cast<std::size_t>(rows) * size);
  std::generate(numbers.begin(), numbers.end(), [&] { return std::normal_distribution<float>()(random); });
  v1::InteractRequest request;
  v1::Step& step = *request.mutable_step();
  step.mutable_events()->Resize(rows, v1::EVENT_START);
  step.mutable_rewards()->Resize(rows, 1);
  v1::Tensor& observations = *step.add_observations();
  observations.set_dtype("float32");
  observations.add_shape(rows);
  observations.add_shape(size);
  observations.set_data(numbers.data(), numbers.size() * sizeof(float));
  return request;
}

// Waits for the next stream to get its reply.
Player& next_answered(grpc::CompletionQueue& queue) {
  const auto deadline = std::chrono::system_clock::now() + std::chrono::duration_cast<std::chrono::seconds>(kGrace);
  while (true) {
    void* tag;
    bool ok;
    if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) fail("the server stopped answering");
    if (auto& player = *static_cast<Player*>(tag); player.advance(ok)) return player;
  }
}

// Keeps every stream busy, and returns the milliseconds that each round trip took.
std::vector<double> run(grpc::CompletionQueue& queue, std::deque<Player>& players, Seconds duration) {
  std::vector<double> latencies;
  const auto end = Clock::now() + duration;
  for (Player& player : players) player.send_step();
  for (auto busy = players.size(); busy > 0;) {
    Player& player = next_answered(queue);
    const auto now = Clock::now();
    latencies.push_back(1e3 * Seconds(now - player.sent).count());
    if (now < end) {
      player.send_step();
    } else {
      --busy;
    }
  }
  return latencies;
}

int main(int argc, char** argv) {
  if (argc != 7) fail(kUsage);
  const int size = std::atoi(argv[3]), streams = std::atoi(argv[4]), rows = std::atoi(argv[5]);
  const Seconds duration(std::atof(argv[6]));
  if (std::min({size, streams, rows}) < 1 || !(duration.count() > 0)) fail(std::string(kUsage) + " (numbers above 0)");

  v1::InteractRequest open;
  open.mutable_open()->set_agent(argv[2]);
  open.mutable_open()->set_lanes(rows);
  const v1::InteractRequest step = random_step(rows, size);
  grpc::CompletionQueue queue;
  std::deque<Player> players;
  for (int index = 0; index < streams; ++index) {
    players.emplace_back(argv[1], queue, open, step);
    next_answered(queue);
  }

  run(queue, players, kWarmUp);
  const auto began = Clock::now();
  std::vector<double> latencies = run(queue, players, duration);
  const double seconds = Seconds(Clock::now() - began).count(), rate = latencies.size() / seconds;
  std::sort(latencies.begin(), latencies.end());
  const auto percentile = [&](std::size_t percent) { return latencies[(latencies.size() - 1) * percent / 100]; };
  std::printf(R"({"streams": %d, "rows": %d, "seconds": %.3f, "round_trips": %zu, "round_trips_per_second": %.1f, )"
              R"("steps_per_second": %.1f, "latency_ms": {"p50": %.4f, "p90": %.4f, "p99": %.4f, "max": %.4f}})"
              "\n",
              streams, rows, seconds, latencies.size(), rate, rate * rows, percentile(50), percentile(90),
              percentile(99), percentile(100));
}
