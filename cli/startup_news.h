#pragma once

#include "coordinator/coordinator.h"

namespace ringlet::cli {

// Prints what each port is for, and what the model's chats understand. Scripts wait for the lines
// "Listening on HOST:PORT" and "The OpenAI API is at URL", so those end with the address.
void PrintStartupNews(const coordinator::Coordinator& coordinator, bool tls);

}  // namespace ringlet::cli
