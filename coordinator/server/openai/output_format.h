#pragma once

#include "coordinator/server/http/json_body.h"
#include "text/grammar/output_format.h"

// These throw FieldError.
namespace ringlet::coordinator {

// OpenAI's `response_format`, or the like of the Responses API or Anthropic's, which is flatter.
text::OutputFormat ReadResponseFormat(const Field& field);

// That of vLLM's `structured_outputs` or `guided_*`, or else `other`. Only one may ask for any.
text::OutputFormat ReadOutputFormat(const JsonBody& body, text::OutputFormat other);

// An object, or the JSON text of one.
Json ReadSchema(const Field& field);

}  // namespace ringlet::coordinator
