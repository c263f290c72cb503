#pragma once

#include "cli/commands.h"
#include "cli/receipt.h"
#include "kernels/cuda/gpu.h"

namespace ringlet::cli {

// The part `shard` of `qualify`: chooses the kernels for one rank of DeepSeek-V4.1 on three GPUs,
// as a worker would, and times that rank's steps.
void QualifyShard(const QualifyArguments& arguments, const kernels::Gpu& gpu, Receipt& receipt);

}  // namespace ringlet::cli
