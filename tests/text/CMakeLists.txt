ringlet_test(tokenizer
  FOLDERS tokenizer
  EXCEPT tokenizer/probe.cc
  LIBRARIES ringlet_tokenizer
  LABELS threads
  THREADED *.Threads*)
ringlet_test(jinja
  FOLDERS jinja
  EXCEPT jinja/probe.cc
  LIBRARIES ringlet_jinja
  LABELS threads
  THREADED *.Threads*)
ringlet_test(chat FOLDERS chat EXCEPT chat/probe.cc LIBRARIES ringlet_chat ringlet_grammar ringlet_model LABELS shared)

ringlet_probe(tokenizer ringlet_tokenizer)
ringlet_probe(jinja ringlet_jinja)
ringlet_probe(chat "ringlet_chat;ringlet_model_folder")
