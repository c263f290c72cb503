#pragma once

#include "model/description.h"
#include "model/release.h"

// One function, in a file of its own, for each `model_type`. List a new one in description.cc.
namespace ringlet::model {

ModelDescription DescribeDeepseekV3(const Config& config);
ModelDescription DescribeDeepseekV32(const Config& config);
ModelDescription DescribeDeepseekV4(const Config& config);
ModelDescription DescribeDeepseekV41(const Config& config);
ModelDescription DescribeGlm5Next(const Config& config);
ModelDescription DescribeGlmMoeDsa(const Config& config);
ModelDescription DescribeGraniteMoe(const Config& config);
ModelDescription DescribeKimiK3(const Config& config);
ModelDescription DescribeLlama(const Config& config);
ModelDescription DescribeMinimaxM2(const Config& config);
ModelDescription DescribeQwen2(const Config& config);
ModelDescription DescribeQwen3(const Config& config);
ModelDescription DescribeQwen3Moe(const Config& config);
ModelDescription DescribeQwen35(const Config& config);
ModelDescription DescribeQwen35Moe(const Config& config);
ModelDescription DescribeQwen4Exp(const Config& config);

// Each adds a drafter to its families' description.
void AddDspark(const Config& config, ModelDescription& model);
void AddLatentMtp(const Config& config, ModelDescription& model);
void AddQwenMtp(const Config& config, ModelDescription& model);
void AddDeepseekV4Mtp(const Config& config, ModelDescription& model);
std::span<const Release> DeepseekV41Releases();  // The first comes first.

}  // namespace ringlet::model
