#pragma once

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/http/json_body.h"
#include "coordinator/server/http/server.h"

namespace ringlet::coordinator {

// For the dialects that give one answer as a list of blocks, and stream it as named events. It cuts
// the answer into blocks, and a dialect only words them.
class BlockReply : public JobListener, public std::enable_shared_from_this<BlockReply> {
 public:
  int64_t BytesToKeep(const Accepted&) const override { return 0; }
  int64_t BytesToKeepOf(const Delta& delta) const override;
  void OnAccepted(const Accepted& accepted) override;
  void OnDelta(Delta delta, const Usage& usage) override;
  void OnComplete(const Usage& usage) override;
  void OnFailure(const Rejection& rejection) override;

 protected:
  struct Block {
    enum class Kind { kReasoning, kText, kCall };

    Kind kind = Kind::kText;
    std::string id;    // Random, and without a prefix.
    std::string name;  // A call's.
    std::string text;  // Or a call's arguments.
  };

  // `path` is the dialect's route.
  BlockReply(Frontend& frontend, std::string_view path, const JsonBody& body,
             std::shared_ptr<HttpResponder> responder);

  // These four are only for a stream, and speak of the last of blocks().
  virtual void BeginStream() = 0;
  virtual void OpenBlock() = 0;
  virtual void ExtendBlock(const std::string& text) = 0;
  virtual void CloseBlock() = 0;
  // Sends the last events, or else returns the body.
  virtual std::string Conclude() = 0;
  // For a stream that has begun.
  virtual void SendFailure(const HttpResponse& error) = 0;

  // The event's name is its "type".
  void Send(const Json& event) {
    responder_->SendEvent(Dump(event), event.at("type").get<std::string>());
  }

  bool streams() const { return streams_; }
  const std::string& id() const { return accepted_.id; }
  const std::vector<Block>& blocks() const { return blocks_; }
  const Usage& usage() const { return usage_; }
  int64_t reasoning_tokens() const { return reasoning_tokens_; }
  const std::optional<Ending>& ending() const { return ending_; }

 private:
  void Take(const text::ReplyPiece& piece);
  void End();

  Frontend& frontend_;
  std::string_view path_;
  std::shared_ptr<HttpResponder> responder_;
  bool streams_;
  bool shows_reasoning_;
  bool begun_ = false;
  Accepted accepted_;  // It keeps the job's memory reserved.
  std::vector<Block> blocks_;
  Usage usage_;
  int64_t reasoning_tokens_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace ringlet::coordinator
