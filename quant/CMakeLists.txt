ringlet_library(quant COMPUTES FOLDERS . PUBLIC ringlet_core)
