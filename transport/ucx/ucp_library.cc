#include "transport/ucx/ucp_library.h"

#include "transport/shared_library.h"

namespace ringlet::transport {
namespace {

Ucp Load() {
  const SharedLibrary find("UCX", "libucp.so.0", RTLD_GLOBAL);
  Ucp ucp = {};
  find(ucp.config_read, "ucp_config_read");
  find(ucp.config_modify, "ucp_config_modify");
  find(ucp.config_release, "ucp_config_release");
  find(ucp.init_version, "ucp_init_version");
  find(ucp.cleanup, "ucp_cleanup");
  find(ucp.worker_create, "ucp_worker_create");
  find(ucp.worker_destroy, "ucp_worker_destroy");
  find(ucp.worker_get_address, "ucp_worker_get_address");
  find(ucp.worker_release_address, "ucp_worker_release_address");
  find(ucp.worker_set_am_recv_handler, "ucp_worker_set_am_recv_handler");
  find(ucp.worker_progress, "ucp_worker_progress");
  find(ucp.ep_create, "ucp_ep_create");
  find(ucp.ep_close_nbx, "ucp_ep_close_nbx");
  find(ucp.am_send_nbx, "ucp_am_send_nbx");
  find(ucp.am_recv_data_nbx, "ucp_am_recv_data_nbx");
  find(ucp.request_check_status, "ucp_request_check_status");
  find(ucp.request_free, "ucp_request_free");
  find(ucp.status_string, "ucs_status_string");
  return ucp;
}

}  // namespace

const Ucp& Ucp::Get() {
  static const Ucp ucp = Load();
  return ucp;
}

}  // namespace ringlet::transport
