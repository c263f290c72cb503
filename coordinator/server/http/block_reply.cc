#include "coordinator/server/http/block_reply.h"

#include "coordinator/server/http/errors.h"

namespace ringlet::coordinator {

BlockReply::BlockReply(Frontend& frontend, std::string_view path, const JsonBody& body,
                       std::shared_ptr<HttpResponder> responder)
    : frontend_(frontend),
      path_(path),
      responder_(std::move(responder)),
      streams_(body["stream"].Flag().value_or(false)),
      shows_reasoning_(body["include_reasoning"].Flag().value_or(true)) {
  if (body["n"].Integer().value_or(1) != 1)
    throw FieldError("n", "is not supported here. Use /v1/chat/completions.");
}

// A stream repeats the whole answer at its end, and escapes may take six bytes for one.
int64_t BlockReply::BytesToKeepOf(const Delta& delta) const {
  int64_t bytes = 0;
  for (const text::ReplyPiece& piece : delta.pieces)
    bytes +=
        24 * std::ssize(piece.text) + (piece.kind == text::ReplyPiece::Kind::kCallName ? 4096 : 0);
  return bytes;
}

void BlockReply::OnAccepted(const Accepted& accepted) {
  accepted_ = accepted;
  if (streams_) responder_->ExpectEvents();
}

void BlockReply::OnDelta(Delta delta, const Usage& usage) {
  usage_ = usage;
  reasoning_tokens_ += delta.reasoning_tokens;
  if (streams_ && !std::exchange(begun_, true)) BeginStream();
  for (const text::ReplyPiece& piece : delta.pieces) Take(piece);
  ending_ = std::move(delta.ending);
}

void BlockReply::Take(const text::ReplyPiece& piece) {
  using Piece = text::ReplyPiece::Kind;
  if (piece.kind == Piece::kReasoning && !shows_reasoning_) return;
  const Block::Kind kind = piece.kind == Piece::kReasoning ? Block::Kind::kReasoning
                           : piece.kind == Piece::kContent ? Block::Kind::kText
                                                           : Block::Kind::kCall;
  const bool names = piece.kind == Piece::kCallName;
  if (names || blocks_.empty() || blocks_.back().kind != kind) {
    if (streams_ && !blocks_.empty()) CloseBlock();
    blocks_.push_back({kind, RandomId(""), names ? piece.text : ""});
    if (streams_) OpenBlock();
  }
  if (names) return;
  blocks_.back().text += piece.text;
  if (streams_) ExtendBlock(piece.text);
}

// The end takes time in proportion to the whole conversation, and would hold up other replies.
void BlockReply::OnComplete(const Usage&) {
  const auto self = shared_from_this();
  frontend_.OffloadAnswer([self] { self->End(); },
                          [self](const Rejection& rejection) { self->OnFailure(rejection); });
}

void BlockReply::End() {
  if (streams_ && !blocks_.empty()) CloseBlock();
  std::string body = Conclude();
  streams_ ? responder_->EndEvents() : responder_->Respond({.body = std::move(body)});
}

void BlockReply::OnFailure(const Rejection& rejection) {
  HttpResponse error = ErrorResponse(path_, rejection);
  if (responder_->CancelEvents()) return responder_->Respond(std::move(error));
  if (!std::exchange(begun_, true)) BeginStream();
  SendFailure(error);
  responder_->EndEvents();
}

}  // namespace ringlet::coordinator
