#include <sstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kernels/check/rig.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/checkpoint/formats/csf.h"
#include "quant/small_floats.h"
#include "tests/support/errors.h"
#include "tests/worker/vector_file.h"

namespace ringlet::worker {
namespace {

// Equal bits, except that any NaN equals any other.
bool Same(const std::vector<float>& a, const std::vector<float>& b) {
  const auto bits = [](float x) { return std::isnan(x) ? ~0U : std::bit_cast<uint32_t>(x); };
  return std::ranges::equal(a, b, {}, bits, bits);
}

// The largest error over the largest expected magnitude.
double ErrorOf(const std::vector<float>& got, const std::vector<float>& expected) {
  double error = got.size() == expected.size() ? 0 : INFINITY;
  double size = 0;
  for (size_t i = 0; i < std::min(got.size(), expected.size()); ++i) {
    error =
        std::isnan(got[i]) ? INFINITY : std::max<double>(error, std::fabs(got[i] - expected[i]));
    size = std::max<double>(size, std::fabs(expected[i]));
  }
  return error / size;
}

class FormatVectors : public VectorTest {
 protected:
  void Open(const std::string& name) {
    const std::filesystem::path path = folder / (name + ".safetensors");
    tensors = model::Load(path);
    files.clear();
    header = {name, model::ReadSafetensorsHeader(files.emplace_back(path).input())};
  }

  quant::PackedMatrix Read(const std::string& module, const model::Shape& shape,
                           std::optional<Region> region = {}) {
    model::Catalogue catalogue({&header, 1});
    return model::FindMatrix(catalogue, {module + ".weight", shape, 0, shape[0], {}})
        ->Read(region.value_or(Region{0, shape[0], 0, shape[1]}), reader);
  }

  quant::CsfPlane PlaneOf(const std::string& name) {
    model::Catalogue catalogue({&header, 1});
    const model::Shape& shape = tensors.at("expected." + name).stored.shape;
    return model::CsfParts::Find(catalogue, name, shape[0], shape[1])->Read(reader);
  }

  // The tuned kernel's GEMM of the file's `x`, or of its columns from `first_col`.
  std::vector<float> Linear(const quant::PackedMatrix& matrix, const std::vector<float>& x,
                            int64_t rows, int64_t first_col = 0,
                            const std::vector<float>& bias = {}) {
    std::vector<float> part;
    for (int64_t r = 0; r < rows; ++r) {
      std::copy_n(x.begin() + r * std::ssize(x) / rows + first_col, matrix.cols,
                  std::back_inserter(part));
    }
    const kernels::Weight weight = backend.AllocateWeight(matrix.format, matrix.rows, matrix.cols);
    backend.WritePiece(weight, 0, 0, matrix);
    const kernels::Rig rig{backend};
    const Matrix<float> y = rig.Output(rows, matrix.rows);
    backend.Linear(Shaped(backend.Store<float>(part), rows, matrix.cols), weight,
                   backend.Store<float>(bias), 1, y);
    return rig.Fetch(y.Flat());
  }

  // From the decoder exactly, and from the kernel too, which is given one input at a time.
  void ExpectMatrix(const std::string& module) {
    const std::vector<float> expected = Floats("expected." + module);
    const quant::PackedMatrix matrix = Read(module, tensors.at("expected." + module).stored.shape);
    EXPECT_TRUE(Same(quant::Unpack(matrix), expected)) << module;
    std::vector<float> identity(matrix.cols * matrix.cols);
    for (int64_t k = 0; k < matrix.cols; ++k) identity[k * matrix.cols + k] = 1;
    const std::vector<float> columns = Linear(matrix, identity, matrix.cols);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      ASSERT_EQ(columns[i % matrix.cols * matrix.rows + i / matrix.cols], expected[i])
          << module << " " << i;
    }
  }

  std::deque<model::WeightFile> files;
  model::FileHeader header;
  model::PartReader reader{files};
  kernels::CpuBackend backend{1};
};

TEST_F(FormatVectors, SmallFloats) {
  Open("dtypes");
  std::vector<float> e4m3, e8m0, e2m1;
  for (const uint8_t code : Array<uint8_t>("e4m3")) e4m3.push_back(quant::kE4m3.of[code]);
  for (const uint8_t code : Array<uint8_t>("e8m0")) e8m0.push_back(quant::kE8m0.of[code]);
  e2m1.reserve(32);
  for (int i = 0; i < 32; ++i) e2m1.push_back(quant::E2m1At(Array<uint8_t>("f4").data(), i));
  EXPECT_TRUE(Same(e4m3, Floats("expected.e4m3")));
  EXPECT_TRUE(Same(e8m0, Floats("expected.e8m0")));
  EXPECT_TRUE(Same(e2m1, Floats("expected.f4")));
}

TEST_F(FormatVectors, Fp8) {
  for (const char* file : {"fp8_block128_f32_ragged", "fp8_block128_ue8m0", "fp8_block32_ue8m0"}) {
    Open(file);
    ExpectMatrix("proj");
  }
  ExpectMatrix("embed");
}

TEST_F(FormatVectors, Mxfp4) {
  Open("mxfp4");
  ExpectMatrix("deepseek");
  ExpectMatrix("ct");
  // The decoder alone: the reader refuses the first for its NaN, and no family has the second's
  // names.
  const auto unpack = [&](const std::string& codes, const std::string& scales, int64_t rows,
                          int64_t cols) {
    return quant::Unpack({{.encoding = quant::Encoding::kMxfp4},
                          rows,
                          cols,
                          quant::Plane::Of<uint8_t>(Array<uint8_t>(codes), rows),
                          quant::Plane::Of<uint8_t>(Array<uint8_t>(scales), rows)});
  };
  EXPECT_TRUE(Same(unpack("edge.weight", "edge.scale", 12, 32), Floats("expected.edge")));
  EXPECT_TRUE(Same(unpack("gptoss.gate_up_proj_blocks", "gptoss.gate_up_proj_scales", 32, 96),
                   Floats("expected.gptoss")));
}

// The vectors allow 3e-7 for a factor in place of a divisor.
TEST_F(FormatVectors, Nvfp4UnderBothWritersNames) {
  Open("nvfp4");
  const std::vector<float> expected = Floats("expected");
  std::vector<float> identity(96 * 96);
  for (int64_t k = 0; k < 96; ++k) identity[k * 96 + k] = 1;
  for (const char* module : {"ct", "modelopt"}) {
    const quant::PackedMatrix matrix = Read(module, {32, 96});
    const std::vector<float> values = quant::Unpack(matrix);
    const std::vector<float> columns = Linear(matrix, identity, 96);
    ASSERT_EQ(values.size(), expected.size());
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      ASSERT_NEAR(values[i], expected[i], 3e-7 * std::fabs(expected[i])) << module << " " << i;
      ASSERT_EQ(columns[i % 96 * 32 + i / 96], values[i]) << module << " " << i;
    }
  }
}

TEST_F(FormatVectors, AFormatThatHasNoTransposeGivesOneInBf16) {
  Open("nvfp4");
  model::Catalogue catalogue({&header, 1});
  const std::vector<float> expected = Floats("expected");
  const std::vector<float> part =
      quant::Unpack(model::FindTransposed(catalogue, {"ct.weight", {32, 96}, 8, 16, {}})
                        ->Read({3, 90, 2, 11}, reader));
  ASSERT_EQ(part.size(), 90 * 11);
  for (int i = 0; i < 90 * 11; ++i) {
    const float value = expected[(8 + 2 + i % 11) * 96 + 3 + i / 11];
    ASSERT_NEAR(part[i], value, 0x1p-8 * std::fabs(value)) << i;
  }
}

TEST_F(FormatVectors, CsfPlanesAndTheirSlices) {
  Open("mxfp4_csf_planes");
  const auto expect_stored = [&](const quant::CsfPlane& plane, const std::string& name) {
    EXPECT_EQ(plane.slabs, Array<uint8_t>(name + ".mxfp4_csf_fixed")) << name;
    EXPECT_EQ(plane.exceptions, Array<uint32_t>(name + ".mxfp4_csf_exceptions")) << name;
  };
  for (const std::string name : {"c160", "c72", "edge", "no_exceptions", "noncanonical"}) {
    const quant::CsfPlane plane = PlaneOf(name);
    EXPECT_EQ(plane.Expand(), Array<uint8_t>("expected." + name)) << name;
    if (name != "noncanonical")
      expect_stored(quant::CsfPlane::Compress(plane.Expand(), plane.rows, plane.cols), name);
  }
  int slices = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!name.starts_with("slice.") || !name.ends_with("_fixed")) continue;
    const size_t dot = name.find('.', 6);
    std::istringstream cut(name.substr(dot + 2));  // As "0_32.c18_36".
    int64_t top = 0, bottom = 0, left = 0, right = 0;
    char skipped = 0;
    cut >> top >> skipped >> bottom >> skipped >> skipped >> left >> skipped >> right;
    expect_stored(PlaneOf(name.substr(6, dot - 6)).Slice({top, bottom - top, left, right - left}),
                  name.substr(0, name.rfind('.')));
    ++slices;
  }
  EXPECT_EQ(slices, 16);
}

TEST_F(FormatVectors, CsfExpertAndTheLaterLayout) {
  Open("mxfp4_csf_expert");
  for (const std::string matrix : {"w1", "w2", "w3"}) {
    const std::string module = "layers.0.ffn.experts.0." + matrix;
    ExpectMatrix(module);
    EXPECT_EQ(PlaneOf(module + ".scale").Expand(), Array<uint8_t>("expected." + module + ".scale"));
  }
  Open("mxfp4_csf32");
  for (const std::string name : {"c72", "odd"})
    EXPECT_EQ(PlaneOf(name).Expand(), Array<uint8_t>("expected." + name));
}

TEST_F(FormatVectors, FaultyCsfPlanes) {
  const auto bytes = [](const std::string& hex) {
    std::vector<uint8_t> all(hex.size() / 2);
    for (size_t i = 0; i < all.size(); ++i) all[i] = std::stoi(hex.substr(2 * i, 2), nullptr, 16);
    return all;
  };
  const auto cases = nlohmann::json::parse(ReadFile(folder / "mxfp4_csf_invalid.json", kMiB));
  EXPECT_EQ(cases.size(), 9);
  for (const auto& each : cases) {
    const quant::CsfPlane plane{each["rows"], each["columns"], bytes(each["fixed_hex"]),
                                each["exceptions"]};
    const int64_t unit = quant::UnitsOf({.encoding = quant::Encoding::kMxfp4Csf}).rows;
    const bool on_units =
        each["row_slice"][0].get<int>() % unit + each["row_slice"][1].get<int>() % unit == 0;
    ASSERT_EQ(plane.Fault().empty() && on_units, each["accept"]) << each["name"];
    if (each["accept"]) {
      EXPECT_EQ(plane.Expand(), bytes(each["expected_hex"]));
    }
  }
}

TEST_F(FormatVectors, Exl3CodebooksAndTiles) {
  const std::map<std::string, quant::Codebook> codebooks = {{"3inst", quant::Codebook::k3Inst},
                                                            {"mcg", quant::Codebook::kMcg},
                                                            {"mul1", quant::Codebook::kMul1}};
  for (const auto& [name, codebook] : codebooks) {
    Open("exl3_codebook_" + name);
    std::vector<uint16_t> table(1 << 16);
    for (size_t state = 0; state < table.size(); ++state)
      table[state] = quant::TrellisValue(codebook, state);
    EXPECT_TRUE(table == Array<uint16_t>("expected")) << name;
  }
  Open("exl3_tiles");
  for (int p = 0; const uint8_t place : Array<uint8_t>("expected.position")) {
    EXPECT_EQ(16 * quant::PlaceInTile(p).input + quant::PlaceInTile(p).output, place);
    ++p;
  }
  int combinations = 0;
  for (const int half_bits : {2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16}) {
    const std::string width = fmt::format("b{}{}", half_bits / 2, half_bits % 2 == 0 ? "" : "_5");
    const std::vector<std::byte> tiles = Array<std::byte>(width + ".trellis");
    std::vector<uint16_t> states(2048);
    for (int i = 0; i < 2048; ++i)
      states[i] =
          quant::TrellisState(&tiles[i / 256 * quant::TileBytes(half_bits)], half_bits, i % 256);
    EXPECT_TRUE(states == Array<uint16_t>(fmt::format("expected.{}.states", width))) << width;
    for (const auto& [name, codebook] : codebooks) {
      const std::string key = fmt::format("expected.{}.{}", width, name);
      if (!tensors.contains(key)) continue;
      std::vector<uint16_t> inner(2048);
      for (int i = 0; i < 2048; ++i) {
        const quant::TilePlace place = quant::PlaceInTile(i % 256);
        inner[place.input * 128 + i / 256 * 16 + place.output] =
            quant::TrellisValue(codebook, states[i]);
      }
      EXPECT_TRUE(inner == Array<uint16_t>(key)) << key;
      ++combinations;
    }
  }
  EXPECT_EQ(combinations, 27);
}

TEST_F(FormatVectors, Exl3Layers) {
  for (const std::string name : {"mul1_3bit", "mcg_2bit", "3inst_4bit_signs"}) {
    Open("exl3_linear_" + name);
    const quant::PackedMatrix matrix = Read("proj", tensors.at("expected.weight").stored.shape);
    const std::vector<float> bias =
        tensors.contains("proj.bias") ? Floats("proj.bias") : std::vector<float>{};
    EXPECT_LT(ErrorOf(quant::Unpack(matrix), Floats("expected.weight")), 1e-5) << name;
    EXPECT_LT(ErrorOf(Linear(matrix, Floats("x"), 4, 0, bias), Floats("expected.y")), 1e-5) << name;
  }
}

TEST_F(FormatVectors, Exl3Shards) {
  Open("exl3_shards");
  const auto linear = [&](const Region& region) {
    return Linear(Read("proj", {384, 384}, region), Floats("x"), 4, region.first_col);
  };
  const std::vector<float> whole = Floats("expected.y");
  EXPECT_LT(ErrorOf(linear({0, 384, 0, 384}), whole), 1e-5);
  EXPECT_LT(ErrorOf(linear({0, 384, 0, 256}), Floats("expected.y_in0_256")), 1e-5);
  EXPECT_LT(ErrorOf(linear({0, 384, 256, 128}), Floats("expected.y_in256_384")), 1e-5);
  std::vector<float> columns;
  for (int r = 0; r < 4; ++r)
    std::copy_n(whole.begin() + r * 384 + 128, 256, std::back_inserter(columns));
  EXPECT_LT(ErrorOf(linear({128, 256, 0, 384}), columns), 1e-5);
}

}  // namespace
}  // namespace ringlet::worker
