foreach folder : ['jacobi']
  subdir(folder)
endforeach
