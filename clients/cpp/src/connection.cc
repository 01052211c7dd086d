#include "connection.h"

#include <google/protobuf/empty.pb.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace agentd {
namespace {

using namespace std::chrono_literals;

constexpr char kService[] = "/agentd.v1.AgentService/";
constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";
// A full batch and a little besides.
constexpr int kMessageBytes = 65 << 20;

std::string or_variable(const std::string& given, const char* variable, const char* otherwise = "") {
  const char* value = std::getenv(variable);
  return !given.empty() ? given : value && *value ? value : otherwise;
}

std::string trimmed(std::string text) {
  constexpr char kSpace[] = " \t\r\n";
  // `$(cat FILE)` keeps the byte order mark that some editors write.
  if (text.rfind("\xEF\xBB\xBF", 0) == 0) text.erase(0, 3);
  return text.erase(text.find_last_not_of(kSpace) + 1).erase(0, text.find_first_not_of(kSpace));
}

std::string read_file(const std::string& path) {
  if (path.empty()) return {};
  std::ostringstream content;
  if (!(content << std::ifstream(path).rdbuf())) throw InvalidInput("cannot read " + path + ", or it is empty");
  return content.str();
}

gpr_timespec after(Clock::duration time) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(time).count();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(micros, GPR_TIMESPAN));
}

grpc::ChannelArguments arguments_for(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMessageBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, !address.is_local);
  return arguments;
}

// The service names each method's messages METHODRequest and METHODResponse.
std::string method_of(const Message& request, const Message& response) {
  const std::string given(request.GetDescriptor()->name()), wanted(response.GetDescriptor()->name());
  const std::string method = given.substr(0, given.rfind("Request"));
  if (wanted != method + "Response") throw InvalidInput("no call takes a " + given + " and returns a " + wanted);
  return kService + method;
}

}  // namespace

Connection::Connection(const std::string& address, const Options& options)
    : timeout(options.timeout),
      patience(options.patience),
      address_(trimmed(or_variable(address, "AGENTD_SERVER", "127.0.0.1:50051"))),
      token_(trimmed(or_variable(options.token, "AGENTD_TOKEN"))) {
  const grpc::SslCredentialsOptions files{read_file(or_variable(options.ca, "AGENTD_CA")),
                                          read_file(or_variable(options.key, "AGENTD_KEY")),
                                          read_file(or_variable(options.certificate, "AGENTD_CERTIFICATE"))};
  const bool tls = address_.tls || !files.pem_root_certs.empty() || !files.pem_cert_chain.empty();
  const bool insecure = options.insecure || or_variable({}, "AGENTD_INSECURE") == "1";
  if (!std::all_of(token_.begin(), token_.end(), [](char letter) { return ' ' < letter && letter <= '~'; })) {
    throw InvalidInput("a token is one line of printable ASCII, without spaces");
  }
  if (!token_.empty() && !(tls || address_.is_local || insecure)) {
    throw InvalidInput("the token would reach " + address_.target + " unencrypted; use tls://" + address_.target +
                       ", or set AGENTD_INSECURE=1");
  }
  if (files.pem_cert_chain.empty() != files.pem_private_key.empty()) {
    throw InvalidInput("a client certificate and its key go together");
  }
  const auto credentials = tls ? grpc::SslCredentials(files) : grpc::InsecureChannelCredentials();
  channel_ = grpc::CreateCustomChannel(address_.target, credentials, arguments_for(address_));
  wait();
}

void Connection::wait() const {
  const auto deadline = Clock::now() + patience;
  google::protobuf::Empty request, response;
  while (true) {
    const auto status = send(kHealthCheck, request, response, std::max<Clock::duration>(1s, deadline - Clock::now()));
    if (status.ok()) return;
    if (Clock::now() > deadline) {
      throw Unreachable("no daemon answers at " + address_.target +
                        "; start one with `agentd serve`, or check the address and TLS settings (" +
                        status.error_message() + ")");
    }
    std::this_thread::sleep_for(50ms);
    // The call above fails at once and says why, but gRPC reconnects only while a call waits.
    send(kHealthCheck, request, response, deadline - Clock::now(), true);
  }
}

void Connection::write(const Message& request, Message& response) const {
  wait();
  call(request, response);
}

void Connection::call(const Message& request, Message& response) const {
  const auto status = send(method_of(request, response), request, response, timeout);
  if (!status.ok()) fail(status);
}

grpc::Status Connection::send(const std::string& method, const Message& request, Message& response,
                              Clock::duration time, bool wait_for_ready) const {
  Queue queue;
  grpc::ClientContext context;
  authorise(context);
  context.set_deadline(after(time));
  context.set_wait_for_ready(wait_for_ready);
  const auto reader =
      grpc::TemplatedGenericStub<Message, Message>(channel_).PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  void* tag = &status;
  bool ok;
  reader->StartCall();
  reader->Finish(&response, &status, tag);
  queue.Next(&tag, &ok);
  return status;
}

void Connection::authorise(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
}

void Connection::fail(const grpc::Status& status) const {
  const auto code = status.error_code();
  const std::string daemon = "the daemon at " + address_.target, details = status.error_message();
  if (code == grpc::DEADLINE_EXCEEDED) {
    throw TimedOut(daemon + " gave no answer within " + std::to_string(timeout.count()) + " ms");
  }
  if (status.ok()) throw Unreachable(daemon + " ended the stream");
  // A proxy whose replica died resets the stream, which gRPC reports as INTERNAL.
  if (code == grpc::UNAVAILABLE || code == grpc::CANCELLED || details.find("RST_STREAM") != std::string::npos) {
    throw Unreachable("lost " + daemon + " (" + details + ")");
  }
  throw_status(code, details);
}

Queue::~Queue() {
  Shutdown();
  void* tag;
  for (bool ok; Next(&tag, &ok);) continue;
}

Call::Call(const Connection& connection) : connection_(connection) {
  connection.authorise(context_);
  // The headers then leave with the first request, and starting needs no wait of its own.
  context_.set_initial_metadata_corked(true);
  stream_ = grpc::TemplatedGenericStub<Message, Message>(connection.channel_)
                .PrepareCall(&context_, std::string(kService) + "Interact", &queue_);
  stream_->StartCall(this);
}

Call::~Call() {
  if (finished_) return;
  const auto deadline = Clock::now() + 1s;
  stream_->WritesDone(this);
  await(1, deadline);
  finish(deadline);
}

v1::InteractResponse Call::round_trip(const v1::InteractRequest& request) {
  const auto deadline = Clock::now() + connection_.timeout;
  v1::InteractResponse response;
  stream_->Write(request, this);
  stream_->Read(&response, this);
  if (!await(2, deadline)) connection_.fail(finish(deadline));
  return response;
}

bool Call::await(int pending, Clock::time_point deadline) {
  bool all_ok = true;
  for (; pending > 0; --pending) {
    void* tag;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, after(deadline - Clock::now())) == Queue::TIMEOUT) {
      late_ = true;
      context_.TryCancel();
      queue_.Next(&tag, &ok);
    }
    all_ok = all_ok && ok;
  }
  return all_ok && !late_;
}

grpc::Status Call::finish(Clock::time_point deadline) {
  grpc::Status status;
  finished_ = true;
  stream_->Finish(&status, this);
  await(1, deadline);
  return late_ ? grpc::Status(grpc::DEADLINE_EXCEEDED, {}) : status;
}

}  // namespace agentd
