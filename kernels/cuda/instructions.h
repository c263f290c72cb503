#pragma once

namespace ringlet::kernels::cuda {

// What the machine code has that the driver took for the calling thread's device. PTX for an older
// GPU lacks instructions that the device itself has.
struct Instructions {
  bool dependent_launch;
  bool scaled_mma;
  bool scaled_mma_agrees;  // With its software twin.
};

// Throws Error.
Instructions ProbeInstructions();

}  // namespace ringlet::kernels::cuda
