// The reference cannot vouch for the operations whose bodies it shares with the CPU back end.
#include "tests/kernels/agreement.h"

#include <gmock/gmock.h>

#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {
namespace {

TEST_F(BackendTest, SharedOperationsAgreeWithPyTorch) {
  EXPECT_THAT(DisagreementsWithTorch(*reference), testing::IsEmpty()) << "reference";
  for (const Backends::List* list : {&tuned, &backends.rounding}) {
    for (const std::unique_ptr<Backend>& backend : *list)
      EXPECT_THAT(DisagreementsWithTorch(*backend), testing::IsEmpty()) << backend->arithmetic();
  }
}

}  // namespace
}  // namespace ringlet::kernels
