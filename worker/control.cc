#include "worker/control.h"

namespace ringlet {

std::vector<Control::Effect> Control::Apply(const Event& event) {
  return std::visit([this](const auto& specific) { return this->On(specific); }, event);
}

std::vector<Control::Effect> Control::On(const CoordinatorMessage& message) {
  if (const auto* survey = std::get_if<Survey>(&message.body)) {
    current_ = Current{message.epoch, survey->epoch_key};
  }
  if (!current_ || current_->epoch != message.epoch) return {};
  if (std::holds_alternative<EndEpoch>(message.body)) {
    current_.reset();
  } else if (++current_->unanswered_orders > kStepsInFlight) {
    current_.reset();
    const std::string cause = "The coordinator sent more than a worker may queue.";
    return {EndEpoch{cause}, WorkerMessage{message.epoch, Failed{cause}}};
  }
  return {message.body};
}

std::vector<Control::Effect> Control::On(const Report& report) {
  if (!current_ || current_->key != report.epoch_key) return {};
  if (!std::holds_alternative<Hello>(report.body) &&
      !std::holds_alternative<StepTrace>(report.body))
    --current_->unanswered_orders;
  return {WorkerMessage{current_->epoch, report.body}};
}

std::vector<Control::Effect> Control::On(const Heartbeat& heartbeat) {
  return {WorkerMessage{0, heartbeat}};
}

std::vector<Control::Effect> Control::On(const Disconnected& disconnected) {
  if (!current_) return {};
  current_.reset();
  return {EndEpoch{disconnected.cause}};
}

}  // namespace ringlet
