#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/clock.h"

// Reads JSON Schema. Everything here throws Unenforceable.
namespace ringlet::text {

// A schema that is malformed, or cannot be enforced, in one keyword.
[[noreturn]] void RefuseKeyword(std::string_view keyword, std::string_view problem);

// Schemas that one value must satisfy at once. They point into one document.
class SchemaParts {
 public:
  using Json = nlohmann::ordered_json;

  struct Bound {
    const Json* value = nullptr;  // Null if there is none.
    bool exclusive = false;
  };

  // References let a small schema stand for a vast one. Reading it is given up after this time.
  static constexpr auto kMaxTime = std::chrono::seconds(5);

  SchemaParts(const Json& root, TimePoint began) : root_(&root), began_(began) {}

  // With `schema` too, and what its $ref and allOf bring in.
  SchemaParts With(const Json& schema) const;
  // No schema at all, in the same document.
  SchemaParts Fresh() const { return {*root_, began_}; }

  // One for each way to choose among the branches of anyOf and oneOf. None is `false`.
  std::vector<SchemaParts> Alternatives() const;

  // Refuses any keyword that limits values, and that nothing here or in SchemaWriter reads.
  void CheckKeywords() const;

  // The keyword's value in each schema that has it, which must be of that type.
  std::vector<const Json*> All(std::string_view keyword, Json::value_t type) const;
  bool Has(std::string_view keyword) const;
  bool Allows(std::string_view type) const;
  // The tightest of a keyword such as minLength, or of one such as maxLength.
  int64_t Least(std::string_view keyword) const;
  int64_t Most(std::string_view keyword) const;
  Bound Lowest() const { return Tightest("minimum", "exclusiveMinimum", 1); }
  Bound Highest() const { return Tightest("maximum", "exclusiveMaximum", -1); }
  // Those of const and enum that the other keywords allow. Nothing if there is neither.
  std::optional<std::vector<Json>> Values() const;

  // Those with a schema, in order, and then those that are only required.
  std::vector<std::string> PropertyNames() const;
  bool Requires(const std::string& name) const;
  // With no name, that of a property which is not named.
  SchemaParts Property(const std::optional<std::string>& name) const;
  // How many items have a schema of their own.
  int64_t ListedItems() const;
  SchemaParts Item(size_t index) const;

  size_t size() const { return schemas_.size(); }
  bool operator<(const SchemaParts& other) const { return schemas_ < other.schemas_; }

 private:
  void Add(const Json& schema, int depth);
  void Branch(size_t next, size_t& visits, std::vector<SchemaParts>& out) const;
  bool Separate(SchemaParts& other);
  Bound Tightest(std::string_view keyword, std::string_view exclusive, int sign) const;
  bool Admits(const Json& value) const;

  void CheckTime() const;

  const Json* root_;
  TimePoint began_;
  std::vector<const Json*> schemas_;
  std::set<std::string> discriminators_;  // Required, to tell it from another branch of a oneOf.
};

}  // namespace ringlet::text
