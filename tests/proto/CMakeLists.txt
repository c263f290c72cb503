ringlet_test(protocol FOLDERS . LIBRARIES ringlet_coordinator ringlet_proto Boost::headers)
