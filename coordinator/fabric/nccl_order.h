#pragma once

#include <span>

#include "coordinator/membership/admission.h"

namespace ringlet::coordinator {

// Whether the ranks should try NCCL in place of our own ring, and how to set it up on `rank`.
// `workers` and `wirings` are in rank order. Throws InputError if NCCL was asked for and cannot
// serve.
proto::NcclOrder NcclOrderFor(const RingOptions& options, std::span<const proto::Hello> workers,
                              std::span<const transport::Wiring> wirings, size_t rank);

}  // namespace ringlet::coordinator
