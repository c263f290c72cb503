#pragma once

#include <string>
#include <vector>

#include "coordinator/server/security.h"
#include "proto/contact.h"

// From flags, files and the environment to what servers and their callers use. Failures throw
// InputError, and no message holds a secret.
namespace ringlet::cli {

struct SecretArguments {
  const char* flag;                      // With "-file" after it, there is another.
  const char* variable;                  // Read if neither flag is given.
  const char* other_variable = nullptr;  // And this one, if that is unset too.
  std::vector<std::string> texts;        // Only a server's API keys may be several.
  std::optional<std::string> file;
};
inline constexpr const char* kClusterTokenVariable = "RINGLET_CLUSTER_TOKEN";

struct CredentialArguments {
  SecretArguments api_key{"--api-key", "RINGLET_API_KEY", "VLLM_API_KEY"};
  SecretArguments cluster_token{"--cluster-token", kClusterTokenVariable};
  bool allow_unauthenticated = false;
  std::vector<std::string> allowed_origins;  // These two are canonical.
  std::vector<std::string> allowed_hosts;
  std::optional<std::string> certificate_file;
  std::optional<std::string> key_file;
  std::optional<std::string> trusted_file;
};

struct Exposure {
  std::string host;
  bool serves_clients = false;
  bool local_workers = false;
};

// Refuses to listen beyond loopback without the secrets that this takes.
coordinator::Security SecurityFor(const CredentialArguments& arguments, const Exposure& exposure);

std::string NewClusterToken();

// Empty if there is none.
std::string ApiKeyOf(const CredentialArguments& arguments);

proto::Contact ClientContact(const Address& address, const CredentialArguments& arguments);
proto::Contact WorkerContact(const Address& address, const CredentialArguments& arguments);

}  // namespace ringlet::cli
