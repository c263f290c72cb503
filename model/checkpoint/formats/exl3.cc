// EXL3: tiles of a trellis, inputs first, and a signed scale for each input and each output.
#include <cmath>

#include <fmt/format.h>

#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/random_part.h"
#include "quant/trellis.h"

namespace ringlet::model {
namespace {

constexpr uint16_t kOne = 0x3C00;  // In F16, as are the next two.
constexpr uint16_t kSign = 0x8000;
constexpr uint16_t kExponent = 0x7C00;

constexpr int64_t Padded(int64_t size) { return RoundUp(size, quant::kHadamardBlock); }

constexpr uint32_t MarkerOf(quant::Codebook codebook) {
  return codebook == quant::Codebook::kMcg ? quant::kMcgMultiplier : quant::kMul1Multiplier;
}

class Exl3 final : public StoredMatrix {
 public:
  Exl3(Catalogue& catalogue, const Wanted& wanted, const std::string& trellis)
      : first_row_(wanted.first_row) {
    const int64_t rows = Padded(wanted.all_rows());
    const int64_t cols = Padded(wanted.cols());
    if (first_row_ % quant::kHadamardBlock != 0) {
      catalogue.Refuse(trellis,
                       "must be read in parts that cut its blocks of 128. Use a checkpoint "
                       "in which it is not EXL3.");
    }
    const Shape& shape = catalogue.Peek(trellis)->shape;
    const int64_t words = shape.empty() ? 0 : shape.back();
    parts = {catalogue.Take(trellis, {"I16"},
                            {cols / quant::kTileSide, rows / quant::kTileSide, words})};
    const int64_t half_bits = words / 8;
    if (words % 8 != 0 || half_bits < 2 || half_bits > 16 ||
        (half_bits % 2 != 0 && half_bits > 7)) {
      catalogue.Refuse(trellis, fmt::format("has {} bits to a weight, which EXL3 does not define. "
                                            "Download the file again.",
                                            static_cast<double>(words) / 16));
    }
    format = {.encoding = quant::Encoding::kExl3, .half_bits = static_cast<int32_t>(half_bits)};
    pitch_ = rows / quant::kTileSide * quant::TileBytes(half_bits);

    for (const auto& [suffix, size] : {std::pair{".sv", rows}, std::pair{".su", cols}}) {
      const std::string signs = wanted.Sibling(suffix);
      if (catalogue.FirstOf({signs + "h", signs}) == signs) {
        parts.push_back(catalogue.Take(signs, {"I16"}, {size / 16}));
        continue;
      }
      catalogue.Require(signs + "h", trellis);
      parts.push_back(catalogue.Take(signs + "h", {"F16"}, {size}));
    }
    for (const auto& [suffix, codebook] :
         {std::pair{".mcg", quant::Codebook::kMcg}, std::pair{".mul1", quant::Codebook::kMul1}}) {
      const std::string marker = wanted.Sibling(suffix);
      if (catalogue.Peek(marker) == nullptr) continue;
      parts.push_back(catalogue.Take(marker, {"I32", "U32"}));
      if (parts.size() > 4 || parts.back().bytes != 4) {
        catalogue.Refuse(marker, "does not name one codebook. Download the file again.");
      }
      format.codebook = codebook;
    }
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    if (parts.size() > 3 && region.first_col == 0 &&
        reader.ReadAll<uint32_t>(parts[3])[0] != MarkerOf(format.codebook)) {
      reader.Refuse(parts[3], "does not hold its codebook's multiplier");
    }
    const int64_t top = first_row_ + region.first_row;
    const int64_t tile = quant::TileBytes(format.half_bits);
    const Region tiles{region.first_col / quant::kTileSide, Padded(region.cols) / quant::kTileSide,
                       top / quant::kTileSide * tile,
                       Padded(region.rows) / quant::kTileSide * tile};
    return {format,
            region.rows,
            region.cols,
            reader.Read(parts[0], tiles, pitch_),
            ReadScales(parts[1], top, Padded(region.rows), reader),
            ReadScales(parts[2], region.first_col, Padded(region.cols), reader)};
  }

  std::vector<Region> PiecesOf(const Region& region) const override {
    std::vector<Region> pieces = BandsOf(
        {region.first_col, region.cols, region.first_row, region.rows}, pitch_ / quant::kTileSide);
    for (Region& piece : pieces) piece = {piece.first_col, piece.cols, piece.first_row, piece.rows};
    return pieces;
  }

 private:
  static quant::Plane ReadScales(const Part& part, int64_t first, int64_t count,
                                 PartReader& reader) {
    std::vector<uint16_t> scales(count);
    if (part.name.ends_with('h')) {
      std::memcpy(scales.data(), reader.Read(part, 2 * first, 1, 2 * count, 0).data, 2 * count);
    } else {
      const uint8_t* signs = reader.Read(part, first / 8, 1, count / 8, 0).Bytes(0);
      for (int64_t i = 0; i < count; ++i) scales[i] = kOne | (signs[i / 8] >> i % 8 & 1) * kSign;
    }
    if (std::ranges::any_of(scales, [](uint16_t s) { return (s & kExponent) == kExponent; })) {
      reader.Refuse(part, "has a scale that is not finite");
    }
    return reader.Keep(std::move(scales));
  }

  int64_t first_row_;
  int64_t pitch_ = 0;  // Bytes in the tiles of 16 inputs.
};

std::unique_ptr<StoredMatrix> FindExl3(Catalogue& catalogue, const Wanted& wanted) {
  const std::string trellis = wanted.Sibling(".trellis");
  if (catalogue.Peek(trellis) == nullptr) return nullptr;
  return std::make_unique<Exl3>(catalogue, wanted, trellis);
}

std::vector<RandomPart> RandomExl3(const RandomMatrix& matrix) {
  const Wanted& wanted = matrix.wanted;
  const quant::WeightFormat& format = wanted.announced;
  const int64_t rows = Padded(wanted.all_rows());
  const int64_t cols = Padded(wanted.cols());
  const auto scales = [&](const char* suffix, int64_t size, float typical) {
    return PartOf<uint16_t>(
        wanted.Sibling(suffix), "F16", {size}, 2,
        [=, stream = MixText(matrix.stream, suffix)](int64_t i) {
          const float chance = Uniform(stream, i);
          return FloatToF16(typical * (std::copysign(0.8F, chance) + 0.4F * chance));
        });
  };
  std::vector<RandomPart> parts = {
      RandomBits(wanted.Sibling(".trellis"), "I16",
                 {cols / quant::kTileSide, rows / quant::kTileSide, int64_t{8} * format.half_bits},
                 2, matrix.stream),
      scales(".suh", cols, matrix.spread), scales(".svh", rows, 0.9F)};
  if (format.codebook != quant::Codebook::k3Inst) {
    parts.push_back(PartOf<uint32_t>(
        wanted.Sibling(format.codebook == quant::Codebook::kMcg ? ".mcg" : ".mul1"), "I32", {}, 4,
        [marker = MarkerOf(format.codebook)](int64_t) { return marker; }));
  }
  return parts;
}

// The narrowest tile that has no fewer bits.
quant::WeightFormat Exl3Of(const Config& quantization, double bits) {
  const std::vector<std::string> names = quantization.Texts("codebook");
  const std::string name = names.empty() ? "" : names.front();
  auto half_bits = static_cast<int32_t>(std::ceil(2 * std::clamp(bits, 1.0, 8.0)));
  if (half_bits > 8) half_bits += half_bits % 2;
  return {.encoding = quant::Encoding::kExl3,
          .half_bits = half_bits,
          .codebook = name == "mul1"  ? quant::Codebook::kMul1
                      : name == "mcg" ? quant::Codebook::kMcg
                                      : quant::Codebook::k3Inst};
}

bool AnnounceExl3(const Config& config, const Config& quantization, Announcement& said) {
  if (quantization.Text({"quant_method"}) != "exl3") return false;
  const double bits = quantization.Positive(
      quantization.Has("avg_bits") && !quantization.Has("bits") ? "avg_bits" : "bits");
  constexpr std::string_view kOriginal = "original_quantization_config";
  // A pack that names its source has left all but the routed experts as they were.
  const Config original =
      (quantization.Has(kOriginal) ? quantization : config).Section({kOriginal});
  if (original.Text({"quant_method"}, "exl3") != "exl3") {
    said = ReadAnnouncement(config, original, said.plain);
  } else {
    said.linear = Exl3Of(quantization, bits);
    said.head = Exl3Of(quantization, quantization.Positive("head_bits", bits));
  }
  said.experts = Exl3Of(quantization, bits);
  said.experts_win = true;
  // `bits` is an average, which a pack reaches by giving some layers the next narrower whole width.
  const double wide = said.experts.half_bits / 2.0;
  if (const double narrow = std::ceil(wide) - 1; narrow >= 1 && bits < wide) {
    said.narrow_experts = Exl3Of(quantization, narrow);
    said.narrow_share = (wide - bits) / (wide - narrow);
  }
  said.drafter_experts = Exl3Of(quantization, quantization.Positive("mtp_bits", bits));
  return true;
}

constexpr SynthFormat kExl3Synth[] = {
    {"exl3", {R"("quant_method": "exl3", "bits": 3, "head_bits": 6, "codebook": "mul1")"}}};

}  // namespace

extern constexpr CheckpointFormat kExl3Format = {
    quant::Encoding::kExl3,   FindExl3, AnnounceExl3, RandomExl3, kExl3Synth,
    /*needs_own_tensor=*/true};

}  // namespace ringlet::model
