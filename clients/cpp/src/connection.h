// A gRPC connection to a daemon: credentials, deadlines, waiting for it, and its failures as typed errors.
#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <chrono>
#include <memory>
#include <string>

#include "address.h"
#include "agentd/errors.h"
#include "agentd/host.h"

namespace agentd {

using Message = google::protobuf::Message;
using Clock = std::chrono::steady_clock;

class Connection {
 public:
  Connection(const std::string& address, const Options& options);

  // Gives a daemon that is starting or restarting some time to answer.
  void wait() const;
  // A call that changes nothing, and so may be tried again.
  template <class Response>
  Response read(const Message& request) const {
    Response response;
    try {
      call(request, response);
    } catch (const Unreachable&) {
      write(request, response);
    }
    return response;
  }
  // A call that is sent once.
  void write(const Message& request, Message& response) const;

  const std::chrono::milliseconds timeout, patience;

 private:
  friend class Call;
  void call(const Message& request, Message& response) const;
  grpc::Status send(const std::string& method, const Message& request, Message& response, Clock::duration time,
                    bool wait_for_ready = false) const;
  void authorise(grpc::ClientContext& context) const;
  [[noreturn]] void fail(const grpc::Status& status) const;

  Address address_;
  std::string token_;
  std::shared_ptr<grpc::Channel> channel_;
};

// Drains before it is destroyed, as gRPC requires.
struct Queue : grpc::CompletionQueue {
  ~Queue() override;
};

// One Interact call. gRPC has deadlines only for whole calls, so each step is asynchronous, and awaited for a time.
class Call {
 public:
  explicit Call(const Connection& connection);
  // Waits briefly for the daemon's end of the stream, which frees its place there.
  ~Call();

  // Once this has thrown, the call is over.
  v1::InteractResponse round_trip(const v1::InteractRequest& request);

 private:
  // Whether all the pending operations succeeded. At the deadline, the call is cancelled.
  bool await(int pending, Clock::time_point deadline);
  grpc::Status finish(Clock::time_point deadline);

  const Connection& connection_;
  Queue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> stream_;
  bool late_ = false, finished_ = false;
};

}  // namespace agentd
